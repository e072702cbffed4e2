"""Runs a program unchanged, on a stand-in for a data set that it would download or whose hash it checks.

Usage, in a workspace: python with_data.py [--score VARIABLE] [--estimator-log] DATA_SET PROGRAM [ARGUMENTS]
"""

import argparse
import gzip
import importlib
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


def as_cifar(images):
    return np.pad(images, [(0, 0), (2, 2), (2, 2)])[..., None].repeat(3, axis=3)


def keras_loader(name, load):
    """Each of Keras's public modules has its own reference to a loader."""
    import tensorflow as tf

    for keras in (tf.compat.v1.keras, tf.compat.v2.keras, importlib.import_module("tensorflow.keras")):
        getattr(keras.datasets, name).load_data = load
    importlib.import_module(f"keras.datasets.{name}").load_data = load


def keras_fashion():
    keras_loader("fashion_mnist", lambda: (fashion("train"), fashion("t10k")))


def keras_cifar_10():
    splits = [fashion("train"), fashion("t10k")]
    keras_loader("cifar10", lambda: [(as_cifar(images), labels[:, None]) for images, labels in splits])


def keras_imdb():
    """Reviews of 80 words, of which a good one has more from the second hundred."""
    chance = np.random.default_rng(0)
    labels = chance.integers(2, size=2048)
    later = chance.random((len(labels), 80)) < 0.4 + 0.2 * labels[:, None]
    reviews = chance.integers(1, 101, later.shape) + 100 * later
    keras_loader("imdb", lambda num_words: [(reviews, labels)] * 2)


def cifar_10():
    from torchvision import datasets

    def load(self, root, train=True, transform=None, download=False):
        datasets.VisionDataset.__init__(self, root, transform=transform)
        images, labels = fashion("train" if train else "t10k")
        self.data = as_cifar(images)
        self.targets = labels.tolist()

    datasets.CIFAR10.__init__ = load


def fashion_here():
    """For the programs that keep Fashion-MNIST in their own folder."""
    for name in ("FashionMNIST", "fashionmnist_data"):
        if not Path(name).exists():
            Path(name).symlink_to(RAW.parents[1])


def verse():
    """Lines of a few words in any order, in place of Shakespeare."""
    chance, words = random.Random(0), ["thou", "art", "noble", "king", "sweet", "morrow"]
    lines = (" ".join(chance.choices(words, k=7)) + "\n" for _ in range(9000))
    Path("shakespeare.txt").write_text("".join(lines))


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


def reddit():
    """12,000 posts in rings of eight. A ring has one of five classes, which its features hint at."""
    from scipy import sparse

    chance, posts = np.random.default_rng(0), np.arange(12_000)
    labels = chance.integers(5, size=len(posts) // 8).repeat(8)
    features = np.eye(5)[labels] + chance.normal(size=(len(posts), 5)) * 0.7
    following = posts - posts % 8 + (posts + 1) % 8
    links = sparse.coo_matrix((np.ones(len(posts)), (posts, following)))
    folder = Path(os.environ["DATASETS_DIR"], "Reddit/raw")
    folder.mkdir(parents=True, exist_ok=True)
    splits = chance.choice([1, 2, 3], len(posts), p=[0.8, 0.1, 0.1])
    np.savez(folder / "reddit_data.npz", feature=features, label=labels, node_types=splits)
    sparse.save_npz(folder / "reddit_graph.npz", (links + links.T).tocoo())


def fb15k():
    """Two knowledge graphs of entities on a circle, where relation n leads n + 1 places on."""
    chance, relations = random.Random(0), range(3)
    files = {"relations.dict": [(n, f"r{n}") for n in relations]}
    for names in (("train.txt", "valid.txt"), ("train_ind.txt", "test_ind.txt")):
        facts = [(f"e{at}", f"r{n}", f"e{(at + n + 1) % 32}") for at in range(32) for n in relations]
        chance.shuffle(facts)
        files.update(zip(names, (facts[16:], facts[:16])))
    folder = Path("data/FB15k-237/v1/raw")
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in files.items():
        (folder / name).write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))


def captions():
    """Fashion-MNIST's images with their classes' names, and a vocabulary of single letters."""
    from PIL import Image
    from torchvision.datasets import FashionMNIST

    folder = Path("data/cc3m/images")
    folder.mkdir(parents=True, exist_ok=True)
    images, labels = fashion("train")
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number}.png")
    lines = [f"{number}.png\t{FashionMNIST.classes[label]}\n" for number, label in enumerate(labels)]
    (folder.parent / "img_cap.csv").write_text("".join(lines))
    Path("data/bpe.gz").write_bytes(gzip.compress(b"#version: 0.2"))


def deberta():
    """Lines that count up, with a tokenizer and the configurations of a narrow DeBERTa on two IPUs."""
    from optimum.graphcore import IPUConfig
    from transformers import BertTokenizerFast, DebertaConfig

    folder, words = Path("deberta"), [str(number) for number in range(7)]
    folder.mkdir(exist_ok=True)
    (folder / "train.txt").write_text(f"{' '.join(words * 2)}\n" * 800)
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    BertTokenizerFast(folder / "vocab.txt").save_pretrained(folder)
    DebertaConfig(
        vocab_size=len(vocabulary),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=16,
        # This is what calls the SDK's custom operation.
        relative_attention=True,
        pos_att_type=["c2p", "p2c"],
    ).save_pretrained(folder)
    IPUConfig(ipus_per_replica=2, layers_per_ipu=[1, 1], gradient_accumulation_steps=5).save_pretrained(
        folder
    )


DATA_SETS = {
    "captions": captions,
    "cifar-10": cifar_10,
    "deberta": deberta,
    "fashion-here": fashion_here,
    "fb15k": fb15k,
    "keras-cifar-10": keras_cifar_10,
    "keras-fashion": keras_fashion,
    "keras-imdb": keras_imdb,
    "keras-mnist": keras_mnist,
    "mutag": mutag,
    "reddit": reddit,
    "verse": verse,
}


def score(model):
    """Print a Keras model's accuracy on the test images, for a program that reports nothing it learned."""
    images, labels = fashion("t10k")
    guesses = model(images[..., None].astype("float32") / 255).numpy().argmax(1)
    print(f"Held-out accuracy: {(guesses == labels).mean():.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--score", metavar="VARIABLE", help="the program's Keras model, to score at the end")
    parser.add_argument("--estimator-log", action="store_true", help="show the losses that an estimator logs")
    parser.add_argument("data_set", choices=DATA_SETS)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    DATA_SETS[arguments.data_set]()
    if arguments.estimator_log:
        importlib.import_module("tensorflow").get_logger().setLevel("INFO")
    sys.argv = arguments.command
    sys.path[0] = str(Path(sys.argv[0]).parent.resolve())
    variables = runpy.run_path(sys.argv[0], run_name="__main__")
    if arguments.score:
        score(variables[arguments.score])


if __name__ == "__main__":
    main()
