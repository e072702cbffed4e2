"""A small regression in TensorFlow 1's style, and the same training in plain TensorFlow."""

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python import ipu

BATCH = 2
X, Y = np.random.default_rng(0).normal(size=(2, 256, BATCH, 4)).astype("float32")
OPTIMIZERS = {
    "momentum": lambda: tf.train.MomentumOptimizer(0.02, 0.9),
    # A larger epsilon keeps rounding in a tiny gradient from deciding a whole step.
    "adam": lambda: tf.train.AdamOptimizer(0.01, epsilon=1e-3),
}


def configure(ipus, **options):
    config = ipu.config.IPUConfig()
    config.auto_select_ipus = ipus
    for name, value in options.items():
        setattr(config, name, value)
    config.configure_ipu_system()


def batches():
    return tf.data.Dataset.from_tensor_slices((X, Y))


def layer(number, x):
    first = np.random.default_rng(number).normal(size=(4, 4))
    with tf.variable_scope(f"layer{number}", reuse=tf.AUTO_REUSE):
        return tf.tanh(x @ tf.get_variable("w", [4, 4], initializer=tf.constant_initializer(first)))


def error(predicted, y):
    return tf.reduce_mean(tf.square(predicted - y))


def loss_of(x, y):
    return error(layer(1, layer(0, x)), y)


def plain(optimizer, updates, per_update, divisor):
    """Each batch's loss and the last weights, where an update takes the sum of some losses over `divisor`."""
    with tf.Graph().as_default(), tf.Session() as session:
        xs, ys = (tf.placeholder(tf.float32, [per_update, BATCH, 4]) for _ in "xy")
        losses = [loss_of(xs[at], ys[at]) for at in range(per_update)]
        step = OPTIMIZERS[optimizer]().minimize(tf.add_n(losses) / divisor)
        session.run(tf.global_variables_initializer())
        seen = []
        for start in range(0, updates * per_update, per_update):
            part = slice(start, start + per_update)
            seen += session.run([losses, step], {xs: X[part], ys: Y[part]})[0]
        return np.array(seen), session.run(tf.trainable_variables())


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=0)
