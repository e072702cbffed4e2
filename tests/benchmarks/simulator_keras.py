"""The cost of an epoch of Keras on the simulator, against plain Keras over the same batches.

Run it on the tensorflow image's Python. It measures the CPU, and no IPU.
"""

import statistics
import sys
import time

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


def compiled(layers, per_execution):
    model = keras.Sequential([keras.Input((28, 28, 1)), *layers])
    optimizer = keras.optimizers.SGD(1e-4)
    model.compile(
        optimizer, "sparse_categorical_crossentropy", ["accuracy"], steps_per_execution=per_execution
    )
    return model


def simulated(layers, per_execution, ipus, stages):
    config = ipu.config.IPUConfig()
    config.auto_select_ipus = ipus
    config.configure_ipu_system()
    with ipu.ipu_strategy.IPUStrategy().scope():
        model = compiled(layers, per_execution)
    if stages > 1:
        model.set_pipeline_stage_assignment([at * stages // len(layers) for at in range(len(layers))])
        model.set_pipelining_options(ACCUMULATION)
    return model


def median_ratio(plain, model, batch_size, batches):
    """Time the two in turn, so that a busy moment falls on both alike."""
    count = batch_size * batches
    x, y = tf.random.normal((count, 28, 28, 1)), tf.constant(np.arange(count) % 10)
    seconds = {plain: [], model: []}
    for _ in range(ROUNDS + 1):
        for one, times in seconds.items():
            started = time.perf_counter()
            one.fit(x, y, batch_size=batch_size, verbose=0)
            times.append(time.perf_counter() - started)
    theirs, ours = (times[1:] for times in seconds.values())  # the first round compiles
    return statistics.median(theirs), statistics.median(a / b for a, b in zip(ours, theirs))


def main():
    print(
        f"TensorFlow {tf.__version__}\n\n| One epoch | Plain Keras | {' | '.join(VARIANTS)} |\n{'|---' * 5}|"
    )
    within = True
    for name, make, batch_size, batches, per_execution in [
        ("Convolutional", convolutional, 64, 32, 8),
        ("Dense", dense, 32, 640, 32),
        ("Dense", dense, 32, 640, 1),
    ]:
        plain, times, cells = compiled(make(), per_execution), [], []
        for ipus, stages in VARIANTS.values():
            if stages > 1 and per_execution % ACCUMULATION:
                cells.append("Not allowed")
                continue
            model = simulated(make(), per_execution, ipus, stages)
            seconds, ratio = median_ratio(plain, model, batch_size, batches)
            times.append(seconds)
            cells.append(f"{ratio:.2f} ×")
            within &= ratio <= LIMIT
        title = f"{name}, {batches} × {batch_size} images, `steps_per_execution={per_execution}`"
        print(f"| {title} | {statistics.median(times) * 1000:,.0f} ms | {' | '.join(cells)} |", flush=True)
    sys.exit(0 if within else f"An epoch costs more than {LIMIT} × plain Keras.")


if __name__ == "__main__":
    main()
