"""Times epochs of the webdataset library, as read_files.py times plain reads.

Usage: stream_shards.py COUNT URL...
"""

import sys
import time

import webdataset
from torch.utils.data import DataLoader


def check(sample: dict) -> int:
    """Hands on no data, since read_files.py's workers hand on none."""
    if not sample["bin"].startswith(sample["__key__"][-12:].encode()):
        raise SystemExit(f"{sample['__key__']} has wrong bytes")
    return 1


def main() -> None:
    count, *urls = sys.argv[1:]
    dataset = webdataset.WebDataset(urls, shardshuffle=False).map(check)
    print("ready", flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        seen = sum(DataLoader(dataset, batch_size=64, collate_fn=sum, num_workers=4))
        if seen != int(count):
            raise SystemExit(f"saw {seen} of {count} samples")
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
