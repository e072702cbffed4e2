"""Small models and data, and a short way onto the IPUs."""

import numpy as np
from tensorflow import keras
from tensorflow.python import ipu


def on_ipus(count, **options):
    config = ipu.config.IPUConfig()
    config.auto_select_ipus = count
    for name, value in options.items():
        setattr(config, name, value)
    config.configure_ipu_system()
    return ipu.ipu_strategy.IPUStrategy().scope()


def regression(stages=None, **compiling):
    """Two layers of four features, or one for each entry of `stages`."""
    layers = [keras.layers.Dense(4, activation="tanh", name=f"d{at}") for at in range(len(stages or "ab"))]
    model = keras.Sequential([keras.Input(4), *layers], name="regression")
    if stages:
        model.set_pipeline_stage_assignment(stages)
    model.compile(**{"optimizer": "sgd", "loss": "mse", **compiling})
    return model


def data(samples):
    return tuple(np.random.default_rng(0).normal(size=(2, samples, 4)).astype("float32"))


def assert_same_weights(model, other):
    assert len(model.weights) == len(other.weights)
    for ours, theirs in zip(model.get_weights(), other.get_weights()):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=0)
