"""The cost of TensorFlow 1's training loops on the simulator, against a plain session over the same batches.

Run it on the tensorflow image's Python. It measures CPU time, and no IPU.
"""

import statistics
import sys
import time
from functools import partial

import numpy as np
import tensorflow.compat.v1 as tf
from simulator_keras import convolutional, dense
from tensorflow.python import ipu

LIMIT = 1.2
ROUNDS = 15
# The replicas, the steps of accumulation, and the stages.
VARIANTS = {"1 IPU": (1, 1, 1), "4 replicas": (4, 1, 1), "2 replicas × 2 stages": (2, 8, 2)}


def dataset(batch_size):
    images = np.random.default_rng(0).normal(size=(batch_size, 28, 28, 1)).astype("float32")
    return tf.data.Dataset.from_tensors((images, np.arange(batch_size, dtype="int32") % 10)).repeat()


def through(layers, x, y):
    for layer in layers:
        x = layer(x, training=True)
    return x, y


def loss_of(layers, x, y):
    probabilities, y = through(layers, x, y)
    return tf.reduce_mean(tf.keras.losses.sparse_categorical_crossentropy(y, probabilities))


def plain(network, batch_size, batches):
    """The fastest plain form: one loop in the graph, which adds up the losses."""
    iterator = tf.data.make_initializable_iterator(dataset(batch_size))

    def body(count, total):
        loss = loss_of(network(), *iterator.get_next())
        with tf.control_dependencies([tf.train.GradientDescentOptimizer(1e-4).minimize(loss)]):
            return count + 1, total + loss

    return iterator, [tf.while_loop(lambda count, _: count < batches, body, (0, 0.0), parallel_iterations=1)]


def simulated(replicas, accumulation, stages, network, batch_size, batches):
    config = ipu.config.IPUConfig()
    config.auto_select_ipus = replicas * stages
    config.configure_ipu_system()
    infeed, outfeed = (
        ipu.ipu_infeed_queue.IPUInfeedQueue(dataset(batch_size)),
        ipu.ipu_outfeed_queue.IPUOutfeedQueue(),
    )
    layers, optimizer = network(), tf.train.GradientDescentOptimizer(1e-4)
    if replicas > 1:
        optimizer = ipu.optimizers.CrossReplicaOptimizer(optimizer)

    def body(x, y):
        loss = loss_of(layers, x, y)
        return outfeed.enqueue(loss), optimizer.minimize(loss)

    def loop():
        if stages == 1:
            return ipu.loops.repeat(batches // replicas, body, infeed_queue=infeed)
        return ipu.pipelining_ops.pipeline(
            [partial(through, layers[:2]), partial(loss_of, layers[2:])],
            accumulation,
            repeat_count=batches // replicas // accumulation,
            infeed_queue=infeed,
            outfeed_queue=outfeed,
            optimizer_function=partial(ipu.pipelining_ops.OptimizerFunctionOutput, optimizer),
        )

    return infeed, [ipu.ipu_compiler.compile(loop), outfeed.dequeue()]


def timer(build, *workload):
    with tf.Graph().as_default():
        feed, runs = build(*workload)
        session = tf.Session()
        session.run([tf.global_variables_initializer(), feed.initializer])

    def seconds():
        started = time.process_time()
        for fetches in runs:
            session.run(fetches)
        return time.process_time() - started

    return seconds


def main():
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.disable_v2_behavior()
    tf.enable_resource_variables()
    print(f"TensorFlow {tf.__version__}\n\n| One run | Plain loop | {' | '.join(VARIANTS)} |\n{'|---' * 5}|")
    within = True
    for name, *workload in [("Convolutional", convolutional, 64, 16), ("Dense", dense, 32, 320)]:
        times, cells = [], []
        for variant in VARIANTS.values():
            timers = [timer(plain, *workload), timer(partial(simulated, *variant), *workload)]
            _, *rounds = ([seconds() for seconds in timers] for _ in range(ROUNDS + 1))  # the first compiles
            ratio = statistics.median(ours / theirs for theirs, ours in rounds)
            times += [theirs for theirs, _ in rounds]
            cells.append(f"{ratio:.2f} ×")
            within &= ratio <= LIMIT
        title = f"{name}, {workload[2]} × {workload[1]} images"
        print(f"| {title} | {statistics.median(times) * 1000:,.0f} ms | {' | '.join(cells)} |", flush=True)
    sys.exit(0 if within else f"A run costs more than {LIMIT} × a plain loop.")


if __name__ == "__main__":
    main()
