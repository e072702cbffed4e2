"""The Keras layers and optimizers of ipu_tensorflow_addons."""

import numpy as np
import pytest
import tensorflow as tf
from keras_models import assert_same_weights, on_ipus
from tensorflow import keras

from ipu_tensorflow_addons.keras import layers, optimizers

WORDS = np.random.default_rng(0).integers(8, size=(32, 5))
TARGETS = WORDS[:, :3].astype("float32") / 8


@pytest.mark.parametrize(
    ("recurrent", "optimizer", "options"),
    [("LSTM", "Adam", {"epsilon": 1e-3}), ("GRU", "SGD", {"momentum": 0.9})],
)
def test_a_pipeline_of_them_trains_and_loads_as_keras_own(tmp_path, recurrent, optimizer, options):
    with on_ipus(2):
        model = keras.Sequential(
            [
                layers.Embedding(8, 4, serialization_factor=2),
                layers.Dropout(0.0, ref=False),
                layers.RecomputationCheckpoint(),
                getattr(layers, f"Popnn{recurrent}")(3, partials_dtype=tf.float32),
            ]
        )
    model.set_pipeline_stage_assignment([0, 0, 0, 1])
    model.set_pipelining_options(4, gradient_accumulation_reduction_method="mean")
    ours = getattr(optimizers, f"{optimizer}IpuOptimizer")(0.05, outline_apply_gradients=True, **options)
    model.compile(ours, "mse", steps_per_execution=4)
    plain = keras.Sequential([keras.layers.Embedding(8, 4), getattr(keras.layers, recurrent)(3)])
    plain.set_weights(model.get_weights())
    plain.compile(getattr(keras.optimizers, optimizer)(0.05, **options), "mse")

    model.fit(WORDS, TARGETS, batch_size=2, shuffle=False, verbose=0)
    plain.fit(WORDS, TARGETS, batch_size=8, shuffle=False, verbose=0)
    assert_same_weights(model, plain)
    model.save(tmp_path / "model.h5")
    assert_same_weights(keras.models.load_model(tmp_path / "model.h5"), plain)


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.LSTM(2, dropout_seed=1),
        lambda: layers.EffectiveTransformer,
        lambda: optimizers.AdamIpuOptimizer(m_dtype=tf.float16),
        lambda: optimizers.AdamIpuOptimizer(debiasing=False),
        lambda: optimizers.SGDIpuOptimizer().apply_gradients([(np.half(1), tf.Variable(np.half(1)))]),
    ],
)
def test_what_would_change_results_is_refused(make):
    with pytest.raises((NotImplementedError, AttributeError), match="is not simulated"):
        make()
