"""Writes an ImageNet-style tree, or reads one as training scripts do and prints what they saw.

train_and_val.py write|read DIR
"""

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

from PIL import Image
from timm.data import create_dataset
from torchvision.datasets import ImageFolder

CLASSES = ["n01", "n02", "n10"]


def write(root: Path) -> None:
    for split, count in [("train", 20), ("val", 10)]:
        for number, name in enumerate(CLASSES):
            (root / split / name).mkdir(parents=True)
            if split == "val" and number == 1:
                continue  # a class that it lacks
            for i in range(count):
                Image.new("RGB", (2, 2), (count, number, i)).save(root / split / name / f"{split}_{i}.png")


def report(loader: str, split: str, dataset: Sequence[tuple[Image.Image, int]]) -> None:
    samples = [(dataset[i][0].tobytes(), dataset[i][1]) for i in range(len(dataset))]
    print(loader, split, len(samples), hashlib.sha256(repr(samples).encode()).hexdigest())


def read(root: Path) -> None:
    for split in ["train", "val"]:
        report("ImageFolder", split, ImageFolder(root / split, allow_empty=True))
    class_map = {name: number for number, name in enumerate(CLASSES)}
    report("timm", "train", create_dataset("", str(root), split="train"))
    report("timm", "validation", create_dataset("", str(root), split="validation", class_map=class_map))


if __name__ == "__main__":
    {"write": write, "read": read}[sys.argv[1]](Path(sys.argv[2]))
