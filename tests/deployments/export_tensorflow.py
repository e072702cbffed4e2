"""Write the SavedModel saved/, and expected.json with plain TensorFlow's outputs.

Usage, in the tensorflow image: python export_tensorflow.py [SEED]
"""

import json
import sys
from pathlib import Path

import tensorflow as tf
from tensorflow.python import ipu

tf.random.set_seed(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
hidden, last = tf.Variable(tf.random.normal([4, 16])), tf.Variable(tf.random.normal([16, 3], stddev=0.25))


def predict(x):
    return tf.tanh(x @ hidden) @ last


rows = tf.reshape(tf.linspace(-1.0, 1.0, 12), [3, 4])
expected = {"input": rows.numpy().tolist(), "output": predict(rows).numpy().tolist()}
Path("expected.json").write_text(json.dumps(expected))

config = ipu.config.IPUConfig()
config.auto_select_ipus = 1
config.configure_ipu_system()
signature = (tf.TensorSpec([8, 4], tf.float32, "x"),)
ipu.serving.export_single_step(predict, "saved", 1, signature, purge_export_dir=True)
