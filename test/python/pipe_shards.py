"""Times epochs of a decompressor piped into tarfile, as read_files.py times plain reads.

Usage: pipe_shards.py COMMAND DIR COUNT
"""

import functools
import multiprocessing
import subprocess
import sys
import tarfile
import time
from pathlib import Path

WORKERS = 4
BUFFER = 1 << 16  # tarfile's own 10 KiB is slower


def stream(command: str, shard: Path) -> int:
    seen = 0
    with (
        subprocess.Popen([*command.split(), shard], stdout=subprocess.PIPE) as decompressor,
        tarfile.open(fileobj=decompressor.stdout, mode="r|", bufsize=BUFFER) as tar,
    ):
        for member in tar:
            file = tar.extractfile(member)
            if file is None or not file.read().startswith(member.name[-16:].encode()):
                raise ValueError(f"{member.name} has wrong bytes")
            seen += 1
    return seen


def main() -> None:
    command, folder, count = sys.argv[1:]
    with multiprocessing.get_context("fork").Pool(WORKERS) as pool:
        print("ready", flush=True)
        for _ in sys.stdin:
            start = time.perf_counter()
            seen = sum(pool.imap(functools.partial(stream, command), sorted(Path(folder).iterdir())))
            if seen != int(count):
                raise SystemExit(f"saw {seen} of {count} samples")
            print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
