"""IPUEstimator and IPUPipelineEstimator."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from graph_models import OPTIMIZERS, X, Y, assert_close, batches, error, layer, loss_of, plain
from tensorflow.python import ipu
from tensorflow.python.ipu.ipu_pipeline_estimator import IPUPipelineEstimator, IPUPipelineEstimatorSpec
from tensorflow.python.ipu.ipu_run_config import IPURunConfig, RunConfig
from tensorflow.python.ipu.ipu_session_run_hooks import IPULoggingTensorHook

from ipusim import devices


def optimizer():
    return ipu.optimizers.CrossReplicaOptimizer(OPTIMIZERS["adam"]())


def metrics(predicted, y):
    keras_metric = tf.keras.metrics.MeanAbsoluteError()
    keras_metric.update_state(y, predicted)
    return {"absolute": tf.metrics.mean_absolute_error(y, predicted), "by Keras": keras_metric}


def whole(features, labels, mode):
    predicted = layer(1, layer(0, features))
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"y": predicted})
    loss = error(predicted, labels)
    # As in Graphcore's examples, the train_op is made for evaluation too.
    return tf.estimator.EstimatorSpec(
        mode, None, loss, optimizer().minimize(loss), metrics(predicted, labels)
    )


def staged(mode):
    predicts = mode == tf.estimator.ModeKeys.PREDICT
    return IPUPipelineEstimatorSpec(
        mode,
        [
            lambda x, *y: (layer(0, x), *y),
            (lambda x: {"y": layer(1, x)}) if predicts else (lambda x, y: (layer(1, x), y)),
        ],
        gradient_accumulation_count=4,
        optimizer_function=lambda *pair: ipu.pipelining_ops.OptimizerFunctionOutput(
            optimizer(), error(*pair)
        ),
        eval_metrics_fn=lambda *pair: {"loss": error(*pair), **metrics(*pair)},
    )


def estimator(folder, model=whole, replicas=1, shards=1):
    config = RunConfig(IPURunConfig(4, num_replicas=replicas, num_shards=shards), model_dir=str(folder))
    kind = IPUPipelineEstimator if model is staged else ipu.ipu_estimator.IPUEstimator
    return kind(model, config=config)


@pytest.mark.parametrize(
    ("model", "replicas", "shards", "accumulated"),
    [(whole, 1, 1, 1), (whole, 2, 1, 1), (staged, 1, 2, 4), (staged, 2, 2, 4)],
)
def test_training_evaluation_and_prediction_match_plain_tensorflow(
    tmp_path, model, replicas, shards, accumulated
):
    trained = estimator(tmp_path, model, replicas, shards).train(batches, steps=8)
    assert trained.get_variable_value("global_step") == 8
    trained.train(lambda: batches().skip(8 * replicas), max_steps=12)
    _, weights = plain("adam", 12 // accumulated, replicas * accumulated, replicas)
    assert_close([trained.get_variable_value(f"layer{at}/w") for at in (0, 1)], weights)
    assert len(devices.holders()) == replicas * shards

    expected = np.tanh(np.tanh(X @ weights[0]) @ weights[1])
    difference = (expected - Y)[: 8 * replicas]
    absolute = np.abs(difference).mean()
    assert trained.evaluate(batches, steps=8) == pytest.approx(
        {"loss": np.square(difference).mean(), "absolute": absolute, "by Keras": absolute, "global_step": 12},
        abs=1e-5,
    )
    # Eleven batches end part of the way through a loop.
    predicted = [one["y"] for one in trained.predict(lambda: batches().take(11))]
    assert_close(predicted, expected[:11].reshape(-1, 4))
    three = trained.predict(lambda: batches().repeat(), yield_single_examples=False, num_predictions=3)
    assert_close([one["y"] for one in three], expected[:3])


def test_the_logging_hook_gets_every_loss(tmp_path):
    logged = []

    def model(features, labels, mode):
        hook = IPULoggingTensorHook(
            every_n_iter=2,
            at_end=True,
            formatter=lambda values: logged.append(values["loss"]),
            logging_mode=IPULoggingTensorHook.LoggingMode.ALL,
        )
        loss = loss_of(features, labels)
        step = tf.group(optimizer().minimize(loss), hook.log({"loss": loss}))
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step, training_hooks=[hook])

    estimator(tmp_path, model).train(batches, steps=16)
    assert [len(one) for one in logged] == [4, 8, 4]
    assert_close(np.concatenate(logged), plain("adam", 16, 1, 1)[0])


def test_an_export_of_keras_layers_runs_on_the_cpu(tmp_path):
    def model(features, labels, mode):
        predicted = tf.keras.layers.Dense(4)(features["x"])
        if labels is None:
            return tf.estimator.EstimatorSpec(mode, predicted)
        loss = error(predicted, labels)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=optimizer().minimize(loss))

    def request():
        features = {"x": tf.placeholder(tf.float32, [None, 4])}
        return tf.estimator.export.ServingInputReceiver(features, features)

    def named():
        return batches().map(lambda x, y: ({"x": x}, y))

    trained = estimator(tmp_path, model).train(named, steps=4)
    exported = tf.saved_model.load_v2(trained.export_saved_model(str(tmp_path / "export"), request))
    [served] = exported.signatures["serving_default"](x=tf.constant(X[0])).values()
    assert_close(served, list(trained.predict(named, num_predictions=2)))


def minimizing(minimize):
    def model(features, labels, mode):
        loss = loss_of(features, labels)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=minimize(loss))

    return model


@pytest.mark.parametrize(
    ("options", "steps", "expected"),
    [
        ({}, 6, r"multiple of iterations_per_loop \(4\)"),
        ({"shards": 2}, 4, r"hold 2 replica\(s\) of this model, and num_replicas is 1"),
        ({"model": minimizing(lambda loss: OPTIMIZERS["adam"]().minimize(loss)), "replicas": 2}, 4, "apart"),
        (
            {"model": minimizing(lambda loss: optimizer().minimize(loss, tf.train.get_global_step()))},
            4,
            "count",
        ),
        ({"model": minimizing(lambda loss: tf.summary.scalar("loss", loss).op)}, 4, "IPULoggingTensorHook"),
    ],
)
def test_a_mistake_is_explained(tmp_path, options, steps, expected):
    with pytest.raises(ValueError, match=expected):
        estimator(tmp_path, **options).train(batches, steps=steps)
