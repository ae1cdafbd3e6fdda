"""Stands for the training step in the examples of docs/epochs.md.

It appends each step's samples to $SEEN.<rank>, a line for each step. An image's
first pixel holds its number and its label. Ranks average a gradient, so one that
takes fewer steps would stop the others.
"""

import os

import torch
import torch.distributed as dist

model = torch.nn.Linear(3, 13)


def step(images: torch.Tensor, labels: torch.Tensor) -> None:
    pixels = images[:, :, 0, 0]
    torch.nn.functional.cross_entropy(model(pixels), labels).backward()
    if dist.is_initialized():
        dist.all_reduce(model.weight.grad)
    low, high, label = (pixels * 255).round().long().T
    if not torch.equal(label, labels):
        raise SystemExit("an image came with a wrong label")
    with open(f"{os.environ['SEEN']}.{os.environ.get('RANK', '0')}", "a") as seen:
        print(*(high * 256 + low).tolist(), file=seen)
