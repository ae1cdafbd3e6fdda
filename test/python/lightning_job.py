"""Trains on an ImageFolder with Lightning's defaults on two ranks. It knows nothing of shardfs.

It prints a hash of each rank's samples and labels, in order.
"""

import hashlib
import os
import sys

import pytorch_lightning as pl
import torch
from stock_loader import load
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder


class Model(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.digest = hashlib.sha256()

    def training_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        checksums, labels = batch
        self.digest.update(checksums.numpy().tobytes() + labels.numpy().tobytes())
        return self.layer(labels.float().unsqueeze(1)).mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01)


def main() -> None:
    root, work = sys.argv[1:]
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    pl.seed_everything(11, verbose=False)
    dataset = ImageFolder(root, loader=load, is_valid_file=lambda path: path.endswith(".bin"))
    model = Model()
    trainer = pl.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, barebones=True, default_root_dir=work
    )
    trainer.fit(model, DataLoader(dataset, 64, shuffle=True, num_workers=2))
    digests = [""] * trainer.world_size
    torch.distributed.all_gather_object(digests, model.digest.hexdigest())
    if trainer.is_global_zero:
        print(digests)


if __name__ == "__main__":
    main()
