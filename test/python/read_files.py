"""Reads files the way a map-style loader does, and times each epoch.

Usage: read_files.py ROOT NAMES shuffled|ordered

It prints "ready", and then for each line of its input reads one epoch and prints
the seconds that it took. Four processes take batches of 64 files in turn. Every
file must start with its own base name.
"""

import multiprocessing
import random
import sys
import time
from multiprocessing.connection import Connection

WORKERS = 4
BATCH = 64


def work(worker: int, paths: list[str], shuffled: bool, link: Connection) -> None:
    epoch = 0
    while True:
        if shuffled:
            random.Random(epoch).shuffle(paths)
        mine = [(p, p[-16:].encode()) for i, p in enumerate(paths) if i // BATCH % WORKERS == worker]
        link.send("ready")
        link.recv()
        for path, start in mine:
            with open(path, "rb") as f:
                if not f.read().startswith(start):
                    raise SystemExit(f"{path} has wrong bytes")
        link.send("done")
        link.recv()
        epoch += 1


def main() -> None:
    root, names, order = sys.argv[1:]
    with open(names) as f:
        paths = [f"{root}/{name}" for name in f.read().splitlines()]
    context = multiprocessing.get_context("fork")
    links = []
    for worker in range(WORKERS):
        ours, theirs = context.Pipe()
        context.Process(target=work, args=(worker, paths, order == "shuffled", theirs), daemon=True).start()
        theirs.close()
        links.append(ours)

    def step() -> None:
        for link in links:
            link.send("go")
        for link in links:
            link.recv()

    for link in links:
        link.recv()
    print("ready", flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        step()
        seconds = time.perf_counter() - start
        step()  # the next shuffle is not timed
        print(seconds, flush=True)


if __name__ == "__main__":
    main()
