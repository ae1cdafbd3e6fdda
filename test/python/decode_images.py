"""Times epochs of ImageFolder under a DataLoader, as read_files.py times plain reads.

Usage: decode_images.py ROOT
"""

import sys
import time

from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def main() -> None:
    crop = transforms.Compose([transforms.RandomResizedCrop(224), transforms.PILToTensor()])
    print("ready", flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        dataset = datasets.ImageFolder(sys.argv[1], crop)
        seen = sum(len(labels) for _, labels in DataLoader(dataset, batch_size=64, shuffle=True, num_workers=4))
        if seen != len(dataset):
            raise SystemExit(f"saw {seen} of {len(dataset)} images")
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
