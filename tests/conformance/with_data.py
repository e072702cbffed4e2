"""Runs a program unchanged, on a stand-in for a data set whose loader would refuse other files.

Usage, in a workspace: python with_data.py keras-mnist|cifar-10|mutag PROGRAM [ARGUMENTS]
"""

import os
import random
import runpy
import sys
from pathlib import Path

import numpy as np

RAW = Path.home() / ".torch/datasets/FashionMNIST/raw"


def fashion(split):
    images = np.fromfile(RAW / f"{split}-images-idx3-ubyte", np.uint8, offset=16).reshape(-1, 28, 28)
    return images, np.fromfile(RAW / f"{split}-labels-idx1-ubyte", np.uint8, offset=8)


def keras_mnist():
    from keras.datasets import mnist

    (x_train, y_train), (x_test, y_test) = fashion("train"), fashion("t10k")
    np.savez(RAW / "keras.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    mnist.get_file = lambda *args, **kwargs: RAW / "keras.npz"


def cifar_10():
    from torchvision import datasets

    def load(self, root, train=True, transform=None, download=False):
        datasets.VisionDataset.__init__(self, root, transform=transform)
        images, labels = fashion("train" if train else "t10k")
        self.data = np.pad(images, [(0, 0), (2, 2), (2, 2)])[..., None].repeat(3, axis=3)
        self.targets = labels.tolist()

    datasets.CIFAR10.__init__ = load


def mutag():
    """188 rings of 10 to 28 atoms, as in MUTAG. One class has more of the later kinds of atom."""
    chance = random.Random(0)
    files = {name: [] for name in ("A", "edge_labels", "graph_indicator", "graph_labels", "node_labels")}
    for graph in range(1, 189):
        first, size, label = len(files["node_labels"]) + 1, chance.randint(10, 28), chance.choice([-1, 1])
        files["graph_labels"].append(label)
        files["graph_indicator"] += [graph] * size
        files["node_labels"] += chance.choices(
            range(7), [4 + label * (kind - 3) for kind in range(7)], k=size
        )
        for atom in range(size):
            ends = (first + atom, first + (atom + 1) % size)
            files["A"] += ["{}, {}".format(*ends), "{1}, {0}".format(*ends)]
            files["edge_labels"] += [chance.randrange(4)] * 2
    folder = Path(os.environ["DATASETS_DIR"], "TUDataset/MUTAG/raw")
    folder.mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        (folder / f"MUTAG_{name}.txt").write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    {"keras-mnist": keras_mnist, "cifar-10": cifar_10, "mutag": mutag}[sys.argv[1]]()
    del sys.argv[:2]
    sys.path[0] = str(Path(sys.argv[0]).parent.resolve())
    runpy.run_path(sys.argv[0], run_name="__main__")
