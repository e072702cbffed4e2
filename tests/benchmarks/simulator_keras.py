"""The cost of an epoch of Keras on the simulator, against plain Keras over the same batches.

Run it on the tensorflow image's Python. It measures the CPU, and no IPU.
"""

import statistics
import sys
import time
from functools import partial

import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.python import ipu

LIMIT = 1.2
ROUNDS = 9
# The IPUs, and the stages of each replica.
VARIANTS = {"1 IPU": (1, 1), "4 replicas": (4, 1), "2 replicas × 2 stages": (4, 2)}
ACCUMULATION = 8


def convolutional():
    """The sizes of the network in Graphcore's Keras tutorial."""
    layers = keras.layers
    features = [
        one for size in (32, 64) for one in (layers.Conv2D(size, 3, activation="relu"), layers.MaxPool2D())
    ]
    return [*features, layers.Flatten(), layers.Dropout(0.5), layers.Dense(10, "softmax")]


def dense():
    """The sizes of the network in Graphcore's TensorFlow MNIST example."""
    return [keras.layers.Flatten(), keras.layers.Dense(128, "relu"), keras.layers.Dense(10, "softmax")]


def compiled(network, per_execution):
    model = keras.Sequential([keras.Input((28, 28, 1)), *network()])
    optimizer = keras.optimizers.SGD(1e-4)
    model.compile(
        optimizer, "sparse_categorical_crossentropy", ["accuracy"], steps_per_execution=per_execution
    )
    return model


def simulated(network, per_execution, ipus, stages):
    config = ipu.config.IPUConfig()
    config.auto_select_ipus = ipus
    config.configure_ipu_system()
    with ipu.ipu_strategy.IPUStrategy().scope():
        model = compiled(network, per_execution)
    if stages > 1:
        depth = len(model.layers)
        model.set_pipeline_stage_assignment([at * stages // depth for at in range(depth)])
        model.set_pipelining_options(ACCUMULATION)
    return model


def epoch_seconds(model, x, y, batch_size):
    model.fit(x, y, batch_size=batch_size, verbose=0)  # this one compiles
    started = time.perf_counter()
    model.fit(x, y, batch_size=batch_size, verbose=0)
    return time.perf_counter() - started


def median_ratio(new_plain, new_model, batch_size, batches):
    """Time the two in turn, on new models each round, since one pair alone gives erratic ratios."""
    count = batch_size * batches
    x, y = tf.random.normal((count, 28, 28, 1)), tf.constant(np.arange(count) % 10)
    rounds = [
        [epoch_seconds(new(), x, y, batch_size) for new in (new_plain, new_model)] for _ in range(ROUNDS)
    ]
    return statistics.median(plain for plain, _ in rounds), statistics.median(b / a for a, b in rounds)


def main():
    print(
        f"TensorFlow {tf.__version__}\n\n| One epoch | Plain Keras | {' | '.join(VARIANTS)} |\n{'|---' * 5}|"
    )
    within = True
    for name, network, batch_size, batches, per_execution in [
        ("Convolutional", convolutional, 64, 32, 8),
        ("Dense", dense, 32, 640, 32),
        ("Dense", dense, 32, 640, 1),
    ]:
        plain, times, cells = partial(compiled, network, per_execution), [], []
        for ipus, stages in VARIANTS.values():
            if stages > 1 and per_execution % ACCUMULATION:
                cells.append("Not allowed")
                continue
            model = partial(simulated, network, per_execution, ipus, stages)
            seconds, ratio = median_ratio(plain, model, batch_size, batches)
            times.append(seconds)
            cells.append(f"{ratio:.2f} ×")
            within &= ratio <= LIMIT
        title = f"{name}, {batches} × {batch_size} images, `steps_per_execution={per_execution}`"
        print(f"| {title} | {statistics.median(times) * 1000:,.0f} ms | {' | '.join(cells)} |", flush=True)
    sys.exit(0 if within else f"An epoch costs more than {LIMIT} × plain Keras.")


if __name__ == "__main__":
    main()
