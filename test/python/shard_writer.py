"""Packs a tree with webdataset's ShardWriter, shuffled as shardfs pack does, and prints the seconds.

Usage: shard_writer.py SOURCE OUTDIR
"""

import os
import random
import sys
import time

import webdataset


def main() -> None:
    source, out = sys.argv[1:]
    start = time.perf_counter()
    paths = [os.path.join(folder, name) for folder, _, names in os.walk(source) for name in names]
    random.Random(0).shuffle(paths)
    with webdataset.ShardWriter(f"{out}/shard-%06d.tar", maxcount=10_000, verbose=0, encoder=False) as writer:
        for path in paths:
            key, extension = path[len(source) + 1 :].split(".", 1)
            with open(path, "rb") as file:
                writer.write({"__key__": key, extension: file.read()})
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
