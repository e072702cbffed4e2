"""Replicas, accumulation and stages against plain Keras on the CPU."""

import numpy as np
import pytest
import tensorflow as tf
from keras_models import assert_same_weights, data, on_ipus, regression
from tensorflow import keras
from tensorflow.python import ipu

QUIET = {"shuffle": False, "verbose": 0}


def plain_twin(model, optimizer, loss_weight):
    """On one large batch, Keras averages where the IPU sums."""
    twin = keras.models.clone_model(model)
    twin.set_weights(model.get_weights())
    twin.compile(optimizer, "mse", loss_weights=[loss_weight])
    return twin


@pytest.mark.parametrize(
    ("replicas", "steps", "method", "stages"),
    [
        (1, 1, "sum", None),
        (2, 1, "sum", None),
        (4, 1, "sum", None),
        (1, 2, "sum", None),
        (4, 2, "mean", None),
        (2, 4, "sum", [0, 1]),
        (1, 6, ipu.gradient_accumulation.GradientAccumulationReductionMethod.RUNNING_MEAN, [0, 1, 2]),
    ],
)
def test_training_equals_plain_keras_on_the_combined_batch(replicas, steps, method, stages):
    def optimizer():
        return keras.optimizers.SGD(0.02, momentum=0.9)

    with on_ipus(replicas * {0: 1, 2: 2, 3: 4}[len(stages or ())]):
        model = regression(stages, optimizer=optimizer(), steps_per_execution=2 * steps)
    setter = model.set_pipelining_options if stages else model.set_gradient_accumulation_options
    setter(gradient_accumulation_steps_per_replica=steps, gradient_accumulation_reduction_method=method)
    weight = replicas * (steps if method == "sum" else 1)
    twin = plain_twin(model, optimizer(), weight)
    combined = 3 * replicas * steps
    x, y = data(4 * combined)

    losses = model.fit(x, y, batch_size=3, epochs=2, **QUIET).history["loss"]
    expected = twin.fit(x, y, batch_size=combined, epochs=2, **QUIET).history["loss"]

    assert_same_weights(model, twin)
    np.testing.assert_allclose(losses, np.array(expected) / weight, atol=1e-5)
    assert int(model.optimizer.iterations) == 8
    np.testing.assert_allclose(model.predict(x, batch_size=3), twin(x), atol=1e-5)
    assert model.evaluate(x, y, batch_size=3, verbose=0) == pytest.approx(
        np.mean((twin(x) - y) ** 2), abs=1e-5
    )


@pytest.mark.parametrize("as_dataset", [False, True])
def test_each_epoch_drops_the_batches_that_replicas_cannot_share(as_dataset, capsys):
    with on_ipus(2):
        model = regression()
    twin = plain_twin(model, "sgd", 2)
    x, y = data(10)
    if as_dataset:  # in float64, which is narrowed
        pairs = tf.data.Dataset.from_tensor_slices((x.astype(float), y.astype(float)))
        model.fit(pairs.batch(2, drop_remainder=True), epochs=3, **QUIET)
    else:
        model.fit(x, y, batch_size=2, epochs=3, **QUIET)
    twin.fit(x[:8], y[:8], batch_size=4, epochs=3, **QUIET)
    assert_same_weights(model, twin)
    assert "the last 1 will be dropped" in capsys.readouterr().err


def test_sparse_gradients_and_adam():
    with on_ipus(2):
        model = keras.Sequential([keras.layers.Embedding(5, 4, input_length=1), keras.layers.Flatten()])
        model.compile(keras.optimizers.Adam(0.01), "mse")
    twin = plain_twin(model, keras.optimizers.Adam(0.01), 2)
    x, y = np.arange(16)[:, None] % 5, data(16)[1]
    model.fit(x, y, batch_size=2, **QUIET)
    twin.fit(x, y, batch_size=4, **QUIET)
    assert_same_weights(model, twin)


def test_the_host_gets_the_first_replicas_batch_statistics():
    with on_ipus(2):
        model = keras.Sequential([keras.Input(4), keras.layers.BatchNormalization(momentum=0.5)])
        model.compile("sgd", "mse")
    x, y = data(16)
    model.fit(x, y, batch_size=4, **QUIET)
    np.testing.assert_allclose(
        model.layers[0].moving_mean, x[:4].mean(0) / 4 + x[8:12].mean(0) / 2, atol=1e-6
    )


def test_a_train_step_of_the_models_own_is_accumulated_too():
    other = keras.optimizers.SGD(1.0)

    class Own(keras.Model):
        def __init__(self):
            super().__init__()
            self.first, self.second = tf.Variable(0.0), tf.Variable(0.0)

        def train_step(self, x):
            slope = tf.reduce_sum(x)
            if slope < 0:  # AutoGraph must reach this
                slope = -slope
            self.optimizer.apply_gradients([(slope, self.first)])
            other.apply_gradients([(slope, self.second)])
            return {"slope": slope}

    with on_ipus(2):
        model = Own()
        model.compile(keras.optimizers.SGD(1.0))
    model.fit(np.array([1.0, -2.0, 3.0, 4.0]), batch_size=1, **QUIET)
    assert (float(model.first), float(model.second), int(other.iterations)) == (-10, -10, 2)


def test_mixed_precision_learns_with_loss_scaling():
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        with on_ipus(2):
            model = regression(optimizer="adam", steps_per_execution=4)
    finally:
        keras.mixed_precision.set_global_policy("float32")
    x = data(64)[0]
    losses = model.fit(x, x / 4, batch_size=4, epochs=20, **QUIET).history["loss"]
    assert isinstance(model.optimizer, keras.mixed_precision.LossScaleOptimizer)
    assert losses[-1] < 0.7 * losses[0]
    assert model.predict(x, batch_size=4).dtype == np.float16


@pytest.mark.parametrize("name", ["saved", "saved.h5"])
def test_a_saved_model_loads_on_the_cpu_and_on_the_ipu(tmp_path, name):
    x, y = data(8)
    with on_ipus(2):
        model = regression([0, 1], steps_per_execution=4)
        model.set_pipelining_options(4)
        model.fit(x, y, batch_size=2, validation_data=(x, y), **QUIET)
        model.save(tmp_path / name)
        again = keras.models.load_model(tmp_path / name)
    assert len(again.get_pipeline_stage_assignment()) == 2
    on_cpu = keras.models.load_model(tmp_path / name)
    assert not hasattr(on_cpu, "set_pipelining_options")
    np.testing.assert_allclose(
        on_cpu.predict(x[:7], batch_size=2), model.predict(x, batch_size=2)[:7], atol=1e-6
    )


@pytest.mark.parametrize("replicas", [1, 2])
def test_an_optimizer_of_tensorflow_1_computes_its_own_gradients(replicas):
    class Halving(tf.compat.v1.train.GradientDescentOptimizer):
        def compute_gradients(self, *args):
            return [(gradient / 2, variable) for gradient, variable in super().compute_gradients(*args)]

    with on_ipus(replicas):
        model = regression(optimizer=Halving(0.2))
    plain = regression(optimizer=keras.optimizers.SGD(0.1 * replicas))
    plain.set_weights(model.get_weights())
    model.fit(*data(16), batch_size=2, shuffle=False, verbose=0)
    plain.fit(*data(16), batch_size=2 * replicas, shuffle=False, verbose=0)
    assert_same_weights(model, plain)
