"""The cost of an epoch of Lightning on the simulator, against the same Trainer on the CPU.

Run it on the pytorch image's Python, with pytorch-lightning installed. It measures CPU time, and no IPU.
"""

import logging
import statistics
import sys
import time
import warnings

import pytorch_lightning as pl
import torch
from simulator import Mnist, print_row
from torch.utils.data import DataLoader, TensorDataset

LIMIT = 1.2
ROUNDS = 7
BATCHES, BATCH_SIZE = 64, 8
# The replicas, and the steps of accumulation.
VARIANTS = {"1 IPU": (1, 1), "4 replicas, accumulating 2": (4, 2)}
QUIET = ("logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing")


class Timed(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = Mnist()

    def training_step(self, batch, index):
        return self.network(*batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.05)

    def on_train_epoch_start(self):
        self.started = time.process_time()

    def on_train_epoch_end(self):
        self.seconds = time.process_time() - self.started


def epoch_seconds(accelerator, devices, accumulation):
    """Those of the second epoch, as the first compiles."""
    model, data = Timed(), TensorDataset(*Mnist.inputs(BATCHES * BATCH_SIZE))
    options = {"accelerator": accelerator, "devices": devices, "accumulate_grad_batches": accumulation}
    pl.Trainer(max_epochs=2, **options, **dict.fromkeys(QUIET, False)).fit(
        model, DataLoader(data, BATCH_SIZE)
    )
    return model.seconds


def main():
    warnings.simplefilter("ignore")
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    print(f"Lightning {pl.__version__}, MNIST network, {BATCHES} × {BATCH_SIZE} images\n")
    within = True
    for name, (replicas, steps) in VARIANTS.items():
        rounds = [
            (epoch_seconds("cpu", 1, replicas * steps), epoch_seconds("ipu", replicas, steps))
            for _ in range(ROUNDS)
        ]
        ratio = statistics.median(simulated / plain for plain, simulated in rounds)
        print_row(name, f"{statistics.median(plain for plain, _ in rounds) * 1000:,.0f} ms", f"{ratio:.2f} ×")
        within &= ratio <= LIMIT
    sys.exit(0 if within else f"An epoch costs more than {LIMIT} × Lightning on the CPU.")


if __name__ == "__main__":
    main()
