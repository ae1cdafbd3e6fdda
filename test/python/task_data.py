"""Writes the loose files that a task page starts from.

task_data.py pairs|detection DIR
"""

import shutil
import sys
from pathlib import Path

from PIL import Image


def pairs(root: Path) -> None:
    """Images with captions, a table of those to keep, and a copy of just those in expected/."""
    for name in ["pairs", "expected"]:
        (root / name).mkdir()
    rows = ["score,key"]
    for i in range(30):
        Image.new("RGB", (2, 2), (i * 8, 0, 0)).save(root / "pairs" / f"{i:03}.jpg")
        (root / "pairs" / f"{i:03}.txt").write_text(f"picture {i}")
        if i % 3 == 1:
            rows.append(f"0.9,{i:03}")
            for path in (root / "pairs").glob(f"{i:03}.*"):
                shutil.copy(path, root / "expected")
    (root / "keep.csv").write_text("\r\n".join(rows))


def detection(root: Path) -> None:
    """The layout of Pascal VOC, with dots in the names and a linked directory."""
    year = root / "voc" / "VOCdevkit" / "VOC2012"
    for name in ["images", "Annotations", "ImageSets/Main"]:
        (year / name).mkdir(parents=True)
    (year / "JPEGImages").symlink_to("images")
    names = [f"frame.{i}" for i in range(12)]
    (year / "ImageSets/Main/train.txt").write_text("\n".join(names))
    for i, name in enumerate(names):
        Image.new("RGB", (4, 4), (0, i * 20, 0)).save(year / "images" / f"{name}.jpg")
        box = f"<object><name>class{i % 3}</name><bndbox><xmin>{i}</xmin></bndbox></object>"
        (year / "Annotations" / f"{name}.xml").write_text(f"<annotation>{box}</annotation>")


if __name__ == "__main__":
    {"pairs": pairs, "detection": detection}[sys.argv[1]](Path(sys.argv[2]))
