"""These run on the tensorflow image's Python, and all belong to the full tier."""

import pytest
import tensorflow as tf
from tensorflow.python import ipu


@pytest.fixture(autouse=True)
def unconfigured():
    tf.random.set_seed(0)
    yield
    ipu.config.reset_ipu_configuration()
