"""Reads packed shards with webdataset, and compares them with their source and their sizes.json.

Usage: read_packed.py SOURCE SHARDS...

It prints the samples of each directory of shards. Labels must be those of ImageFolder.
"""

import json
import sys
from pathlib import Path

import webdataset
from torchvision.datasets.folder import find_classes


def read(source: Path, shards: Path) -> int:
    classes, numbers = find_classes(source)
    assert json.loads((shards / "classes.json").read_text()) == classes
    total = 0
    for name, stated in json.loads((shards / "sizes.json").read_text()).items():
        url = f"pipe:zstd -dc {shards / name}" if name.endswith(".zst") else str(shards / name)
        samples = list(webdataset.WebDataset(url, shardshuffle=False))
        assert len(samples) == stated, name
        for sample in samples:
            key = sample["__key__"]
            assert int(sample.pop("cls")) == numbers[key.split("/")[0]], key
            files = {f"{key}.{extension}": data for extension, data in sample.items() if not extension.startswith("__")}
            assert files and all((source / path).read_bytes() == data for path, data in files.items()), key
        total += stated
    return total


if __name__ == "__main__":
    print(*(read(Path(sys.argv[1]), Path(shards)) for shards in sys.argv[2:]))
