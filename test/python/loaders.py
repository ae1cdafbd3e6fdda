"""Writes a labelled dataset, or checks what real loaders make of its mount.

Usage: loaders.py write OUT
       loaders.py check OUT MOUNT TRAINING_MOUNT
"""

import io
import json
import sys
import tarfile
from pathlib import Path

from PIL import Image

CLASSES = 13


SHARDS = {"d-train-0.tar": 40, "d-train-1.tar.gz": 25, "d-validation-0.tar": 14}

# A streaming reader groups these in another way than the mount does.
ODD_NAMES = "a.jpg b.jpg a.cls ._b.jpg x/._b.jpg x.y/._b.jpg ./c.jpg c.cls README __meta__/m.json __MACOSX/d.jpg"


def add(tar: tarfile.TarFile, name: str, data: bytes) -> None:
    info = tarfile.TarInfo(name)
    info.size = len(data)
    tar.addfile(info, io.BytesIO(data))


def write(out: Path) -> None:
    (out / "shards").mkdir()
    n = 0
    for name, count in SHARDS.items():
        with tarfile.open(out / "shards" / name, "w:gz" if name.endswith(".gz") else "w") as tar:
            for _ in range(count):
                n, label, png = n + 1, n * 5 % CLASSES, io.BytesIO()
                Image.new("RGB", (4, 4), (n, label, 0)).save(png, "PNG")
                add(tar, f"{n:04d}.png", png.getvalue())
                add(tar, f"{n:04d}.cls", str(label).encode())
                if "train" in name:
                    (out / f"loose/{label:02d}").mkdir(parents=True, exist_ok=True)
                    (out / f"loose/{label:02d}/{n:04d}.png").write_bytes(png.getvalue())
    (out / "shards/odd").mkdir()
    with tarfile.open(out / "shards/odd/0.tar", "w") as tar:
        for name in ODD_NAMES.split():
            add(tar, name, b"0")
        link = tarfile.TarInfo("link.jpg")
        link.type, link.linkname = tarfile.LNKTYPE, "a.jpg"
        tar.addfile(link)
    (out / "shards/odd/joined.tar").write_bytes((out / "shards/odd/0.tar").read_bytes() * 2)


def check(out: Path, mount: Path, training: Path) -> None:
    import webdataset
    from open_clip_train.data import get_dataset_size
    from timm.data import create_dataset
    from torchvision.datasets import ImageFolder

    def contents(folder: ImageFolder) -> tuple:
        return folder.classes, [(image.getpixel((0, 0)), label) for image, label in folder]

    classes, samples = contents(ImageFolder(training / "classes"))
    assert (classes, samples) == contents(ImageFolder(out / "loose"))
    assert all(pixel[1] == label for pixel, label in samples)
    print("ImageFolder", len(classes), len(samples))

    shards = mount / "shards"
    for name, count in json.loads((shards / "sizes.json").read_text()).items():
        assert count == sum(1 for _ in webdataset.WebDataset(str(shards / name), shardshuffle=False)), name
        print("webdataset", name, count)

    for split in ["train", "validation"]:
        dataset = create_dataset("wds/", str(shards), split=split, batch_size=1)
        seen = [(image.getpixel((0, 0))[1], label) for image, label in dataset]
        assert all(pixel == label for pixel, label in seen)
        print("timm", split, len(dataset), len(seen))

    print(
        "open_clip", get_dataset_size(f"{shards}/d-train-{{0.tar,1.tar.gz}}"), get_dataset_size(f"{shards}/odd/0.tar")
    )


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]))
    else:
        check(*map(Path, sys.argv[2:]))
