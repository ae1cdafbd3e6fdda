"""Writes seeded JPEGs of about 100 KB as shards, with the webdataset library.

Usage: make_jpegs.py DIR COUNT
"""

import io
import sys

import numpy as np
import webdataset
from PIL import Image


def main() -> None:
    rng = np.random.default_rng(0)
    with webdataset.ShardWriter(f"{sys.argv[1]}/train-%06d.tar", maxcount=1000, verbose=0) as shards:
        for i in range(int(sys.argv[2])):
            # Enlarged noise has about the detail of a photograph of ImageNet's usual size.
            noise = Image.fromarray(rng.integers(0, 256, (105, 140, 3), dtype=np.uint8))
            out = io.BytesIO()
            noise.resize((500, 375), Image.Resampling.BICUBIC).save(out, "JPEG", quality=88)
            shards.write({"__key__": f"{i % 100:03d}/{i:012d}", "jpg": out.getvalue()})


if __name__ == "__main__":
    main()
