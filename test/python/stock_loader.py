"""Reads a directory as an ordinary training script does. It knows nothing of shardfs.

It prints "ready", and then for each line of its input reads one epoch. After each it prints the
seconds that it took, or with --digest a hash of every sample's name, label and bytes, in order.
Every file must start with its own base name, or with the part of that after a ~.
"""

import argparse
import csv
import glob
import hashlib
import os
import pathlib
import random
import sys
import time
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler, Sampler, WeightedRandomSampler
from torchvision.datasets import ImageFolder


def load(path: str) -> int:
    """Hands on a checksum of a file's ends and no data, like the benchmarks' other readers."""
    with open(path, "rb") as f:
        data = f.read()
    if not data.startswith(os.path.basename(path).rpartition("~")[2].encode()):
        raise SystemExit(f"{path} has wrong bytes")
    return zlib.crc32(data[:64] + data[-64:])


class Files(Dataset):
    """Indexes a list of paths. With labels, it reads the .cls beside each."""

    def __init__(self, paths: Sequence[Any], labels: bool) -> None:
        self.paths = [str(path) for path in paths]
        self.labels = labels

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, i: int) -> tuple[int, int]:
        path = pathlib.Path(self.paths[i])
        return load(str(path)), int(path.with_suffix(".cls").read_text()) if self.labels else 0


def make_dataset(args: argparse.Namespace) -> Dataset:
    if args.list == "imagefolder":
        return ImageFolder(args.root, loader=load, is_valid_file=lambda path: path.endswith(".bin"))
    if args.list == "pathlib":
        return Files(sorted(pathlib.Path(args.root).rglob("*.bin")), args.labels)
    if args.list in ("sorted", "listing"):
        paths = glob.glob(f"{glob.escape(args.root)}/**/*.bin", recursive=True)
        return Files(sorted(paths) if args.list == "sorted" else paths, args.labels)
    with open(args.list, newline="") as f:
        return Files([os.path.join(args.root, row["file"]) for row in csv.DictReader(f)], args.labels)


class OwnShuffle(Sampler):
    """Shuffles with NumPy or Python, as a hand-written sampler does."""

    def __init__(self, length: int, library: str, seed: int) -> None:
        self.indexes = list(range(length))
        self.library = library
        np.random.seed(seed)
        random.seed(seed)
        self.rng = np.random.default_rng(seed)

    def __len__(self) -> int:
        return len(self.indexes)

    def __iter__(self) -> Iterator[int]:
        if self.library == "python":
            random.shuffle(self.indexes)
            yield from self.indexes
        elif self.library == "numpy":
            yield from self.rng.permutation(len(self)).tolist()
        else:
            yield from np.random.permutation(len(self)).tolist()


def order_options(dataset: Dataset, args: argparse.Namespace) -> dict[str, Any]:
    if args.order == "unshuffled":
        return {}
    if args.order == "generator":
        return {"shuffle": True, "generator": torch.Generator().manual_seed(args.seed)}
    if args.order == "distributed":
        return {"sampler": DistributedSampler(dataset, args.world, args.rank, seed=args.seed)}
    if args.order == "weighted":
        generator = torch.Generator().manual_seed(args.seed)
        return {"sampler": WeightedRandomSampler([1.0] * len(dataset), args.samples, False, generator)}
    if args.order in ("python", "numpy", "numpy-legacy"):
        return {"sampler": OwnShuffle(len(dataset), args.order, args.seed)}
    if args.seed is not None:
        torch.manual_seed(args.seed)
    torch.nn.Linear(args.weights, 1)  # a model's weights use up the global generator first
    return {"shuffle": True}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    orders = "unshuffled shuffle generator distributed accelerate weighted python numpy numpy-legacy"
    parser.add_argument("order", choices=orders.split())
    parser.add_argument("--list", default="imagefolder", help="imagefolder, sorted, pathlib, listing or a CSV file")
    parser.add_argument("--labels", action="store_true")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--weights", type=int, default=1)
    parser.add_argument("--world", type=int, default=1)
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--first-epoch", type=int, default=0)
    parser.add_argument("--samples", type=int, help="how many a weighted sampler draws")
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--persistent", action="store_true")
    parser.add_argument("--seedable", action="store_true", help="as Hugging Face's Trainer has Accelerate shuffle")
    parser.add_argument("--digest", action="store_true")
    args = parser.parse_args()

    dataset = make_dataset(args)
    options = order_options(dataset, args)
    loader = DataLoader(
        dataset, args.batch_size, num_workers=args.workers, persistent_workers=args.persistent, **options
    )
    if args.order == "accelerate":
        from accelerate.data_loader import prepare_data_loader

        loader = prepare_data_loader(
            loader, num_processes=args.world, process_index=args.rank, use_seedable_sampler=args.seedable
        )
    print("ready", flush=True)
    for epoch, _ in enumerate(sys.stdin, args.first_epoch):
        if args.order == "distributed":
            options["sampler"].set_epoch(epoch)
        digest = hashlib.sha256()
        start = time.perf_counter()
        for checksums, labels in loader:
            digest.update(checksums.numpy().tobytes() + labels.numpy().tobytes())
        print(digest.hexdigest() if args.digest else time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
