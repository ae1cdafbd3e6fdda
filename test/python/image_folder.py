"""Runs a stock ImageFolder and DataLoader, and prints a digest of each epoch.

Usage: image_folder.py ROOT fork|spawn persistent|fresh EPOCHS

A line holds the classes, the number of images, and a hash over every image's
pixels and label that does not depend on their order.
"""

import hashlib
import sys

from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def main() -> None:
    root, start, workers, epochs = sys.argv[1:]
    dataset = datasets.ImageFolder(root, transforms.PILToTensor())
    loader = DataLoader(
        dataset,
        batch_size=256,
        shuffle=True,
        num_workers=4,
        multiprocessing_context=start,
        persistent_workers=workers == "persistent",
    )
    for _ in range(int(epochs)):
        seen = sorted(
            hashlib.sha256(image.tobytes() + bytes([label])).digest()
            for images, labels in loader
            for image, label in zip(images.numpy(), labels.tolist(), strict=True)
        )
        print(len(dataset.classes), len(seen), hashlib.sha256(b"".join(seen)).hexdigest())


if __name__ == "__main__":
    main()
