"""Trains on Fashion-MNIST packed sorted by class, in one of three orders.

Usage: accuracy.py write IDX_DIR OUT
       accuracy.py loose|plan|streaming IDX_DIR ROOT SEED

The first makes OUT/loose and OUT/shards. The second prints the percentage of the
test set that a small MLP gets right after 3 epochs.
"""

import io
import random
import sys
import tarfile
from collections.abc import Iterator
from itertools import batched, pairwise
from pathlib import Path

import numpy as np
import torch
import webdataset
from fashion_mnist import read_idx

SAMPLES, SHARDS, EPOCHS, BATCH = 60_000, 20, 3, 64
BUFFER = SAMPLES // 20


def read_split(source: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    images = read_idx(source / f"{split}-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    return images, read_idx(source / f"{split}-labels-idx1-ubyte.gz", 8)


def write(source: Path, out: Path) -> None:
    images, labels = read_split(source, "train")
    order = np.argsort(labels, kind="stable")
    for folder in ["shards", *(f"loose/{label}" for label in range(10))]:
        (out / folder).mkdir(parents=True)
    cuts = [0, *sorted(random.Random(0).sample(range(1, SAMPLES), SHARDS - 1)), SAMPLES]
    for shard, (start, end) in enumerate(pairwise(cuts)):
        with tarfile.open(out / f"shards/{shard:02d}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
            for i in order[start:end]:
                (out / f"loose/{labels[i]}/{i:05d}.raw").write_bytes(images[i].tobytes())
                for extension, data in [("raw", images[i].tobytes()), ("cls", str(labels[i]).encode())]:
                    info = tarfile.TarInfo(f"{i:05d}.{extension}")
                    info.size = len(data)
                    tar.addfile(info, io.BytesIO(data))


def samples(order: str, root: Path, seed: int, epoch: int) -> Iterator[tuple[bytes, int]]:
    rng = random.Random(f"{seed} {epoch}")
    if order == "loose":
        paths = sorted(root.glob("*/*"))
        rng.shuffle(paths)
        yield from ((path.read_bytes(), int(path.parent.name)) for path in paths)
    elif order == "plan":
        for line in (root / f"epochs/{seed}/{epoch}/0-of-1.tsv").read_text().splitlines():
            name, label = line.split("\t")
            yield (root / name).read_bytes(), int(label)
    else:
        shards = sorted(map(str, root.glob("*.tar")))
        rng.shuffle(shards)
        stream = webdataset.WebDataset(shards, shardshuffle=False).shuffle(BUFFER, initial=BUFFER, rng=rng)
        yield from ((sample["raw"], int(sample["cls"])) for sample in stream)


def inputs(pixels: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(pixels), dtype=torch.uint8).view(-1, 784) / 255 - 0.286


def train(order: str, source: Path, root: Path, seed: int) -> float:
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(784, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, EPOCHS * -(-SAMPLES // BATCH))
    for epoch in range(EPOCHS):
        for batch in batched(samples(order, root, seed, epoch), BATCH):
            images, labels = zip(*batch, strict=True)
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs(b"".join(images))), torch.tensor(labels)).backward()
            optimizer.step()
            decay.step()
    test_images, test_labels = read_split(source, "t10k")
    return float(100 * (model(inputs(test_images.tobytes())).argmax(1).numpy() == test_labels).mean())


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]), Path(sys.argv[3]))
    else:
        print(train(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4])))
