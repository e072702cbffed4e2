"""One instance of a Keras run under poprun. It saves its weights in the folder that it is given."""

import sys

import numpy as np
import tensorflow as tf
from keras_models import data, regression
from tensorflow.python import ipu
from tensorflow.python.ipu.horovod import popdist_strategy

import popdist
import popdist.tensorflow

config = ipu.config.IPUConfig()
popdist.tensorflow.set_ipu_config(config)
config.configure_ipu_system()
index = popdist.getInstanceIndex()
tf.random.set_seed(index)
with popdist_strategy.PopDistStrategy().scope():
    model = regression(optimizer=tf.keras.optimizers.SGD(0.1, momentum=0.9), steps_per_execution=4)
    model.set_gradient_accumulation_options(2, "mean")
first = model.get_weights()
batches = tf.data.Dataset.from_tensor_slices(data(64)).batch(2, drop_remainder=True)
model.fit(batches.shard(popdist.getNumInstances(), index), epochs=2, verbose=0)
np.savez(f"{sys.argv[1]}/first-{index}", *first)
np.savez(f"{sys.argv[1]}/last-{index}", *model.get_weights())
