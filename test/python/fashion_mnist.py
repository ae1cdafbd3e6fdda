"""Writes Fashion-MNIST as PNGs in class folders, loose and as shards.

Usage: fashion_mnist.py IDX_DIR train|t10k OUT

It makes OUT/loose and OUT/shards. OUT/counts.json holds the number of samples that
webdataset yields from each shard.
"""

import gzip
import io
import json
import sys
from pathlib import Path

import numpy as np
import webdataset
from PIL import Image

CLASSES = ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"]


def read_idx(path: Path, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)


def write_split(source: Path, split: str, out: Path) -> None:
    images = read_idx(source / f"{split}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    labels = read_idx(source / f"{split}-labels-idx1-ubyte.gz", 8)
    for folder in ["shards", *(f"loose/{name}" for name in CLASSES)]:
        (out / folder).mkdir(parents=True)
    with webdataset.ShardWriter(f"{out}/shards/{split}-%06d.tar", maxcount=3500, verbose=0) as shards:
        for i, (pixels, label) in enumerate(zip(images, labels, strict=True)):
            key, png = f"{CLASSES[label]}/{i:05d}", io.BytesIO()
            Image.fromarray(pixels).save(png, "PNG")
            (out / "loose" / f"{key}.png").write_bytes(png.getvalue())
            shards.write({"__key__": key, "png": png.getvalue(), "cls": int(label)})
    counts = {
        shard.name: sum(1 for _ in webdataset.WebDataset(str(shard), shardshuffle=False))
        for shard in (out / "shards").iterdir()
    }
    (out / "counts.json").write_text(json.dumps(counts))


if __name__ == "__main__":
    write_split(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
