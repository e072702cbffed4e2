"""Devices, memory, flags, profiles and queues, which TensorFlow shares with the other front ends."""

import importlib
import json
import re

import numpy as np
import pytest
import tensorflow as tf
from keras_models import data, on_ipus, regression
from tensorflow import keras
from tensorflow.python import ipu
from throwaway_image import ROOT

import ipusim
from ipu_tensorflow_addons import keras as addons
from ipusim import devices
from ipusim.memory import Usage
from ipusim_tensorflow import flags
from ipusim_tensorflow.models import methods
from ipusim_tensorflow.sessions import stages


def fit(model):
    return model.fit(*data(16), batch_size=2, verbose=0)


def test_ipus_are_held_from_configuration_until_reset():
    with on_ipus(4):
        assert list(devices.holders()) == [0, 1, 2, 3]
        model = regression()
        fit(model)
    holder = devices.holders()[3]
    assert (holder.model, holder.memory_bytes) == ("the model regression", ipusim.memory_estimate(model).peak)
    ipu.config.reset_ipu_configuration()
    assert devices.holders() == {}


def test_on_demand_attaches_at_the_first_execution_and_names_a_holder():
    config = ipu.config.IPUConfig()
    config.select_ipus = [17]
    config.device_connection.type = ipu.config.DeviceConnectionType.ON_DEMAND
    ipu.config.configure_ipu_system(config)
    other = devices.acquire(1, model="another model", device_id=3)
    with ipu.ipu_strategy.IPUStrategy().scope():
        model = regression()
    with pytest.raises(tf.errors.InternalError, match=r"(?s)Failed to acquire 2 IPU.*another model"):
        fit(model)
    other.release()
    fit(model)
    assert list(devices.holders()) == [2, 3]


def test_gc_reset_stops_a_fit_and_the_next_attaches_again():
    reset = keras.callbacks.LambdaCallback(
        on_batch_end=lambda step, logs: devices.reset(devices.holders()[0], patience=30)
    )
    with on_ipus(1):
        model = regression()
    with pytest.raises(tf.errors.AbortedError, match="gc-reset"):
        model.fit(*data(4), batch_size=2, callbacks=[reset], verbose=0)
    fit(model)
    assert int(model.optimizer.iterations) == 9


@pytest.mark.parametrize(
    ("count", "error", "expected"),
    [
        (3, ValueError, "powers of two"),
        (32, tf.errors.InternalError, "this machine has 16"),
        ("2", TypeError, "whole number"),
        ([], ValueError, "Set one of"),
        ([1, 1], NotImplementedError, "not simulated"),
    ],
)
def test_a_count_that_cannot_be_had(count, error, expected):
    with pytest.raises(error, match=expected):
        on_ipus(count)


def test_the_estimate_of_a_small_pipeline_worked_out_by_hand():
    def estimate(**config):
        with on_ipus(2, **config):
            model = regression([0, 1], optimizer="adam", steps_per_execution=4)
        model.set_pipelining_options(4, offload_weight_update_variables=False)
        fit(model)
        return ipusim.memory_estimate(model).ipus

    # A layer has 20 weights, and an activation 2 × 4 values. The backward pass needs a layer's input and
    # tanh's result; the first stage has three batches in flight. Each operation reads one and makes one.
    assert estimate() == [Usage(80, 80, 160, 3 * 64, 64), Usage(80, 80, 160, 64, 64)]
    assert estimate(allow_recompute=True)[0].stashed_activations == 3 * 32 + 32


def test_a_model_that_does_not_fit_is_refused_and_still_profiled(monkeypatch, tmp_path):
    engine = {"autoReport.all": "true", "autoReport.directory": str(tmp_path)}
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", json.dumps(engine))
    with on_ipus(1):
        model = keras.Sequential([keras.layers.Conv2D(1024, 3, padding="same", name="wide")])
    with pytest.raises(
        tf.errors.ResourceExhaustedError, match=r"(?s)Out of memory on tile.*batch size of 4 inst"
    ):
        model.predict(np.zeros((16, 128, 128, 1)), batch_size=16)
    report = (tmp_path / "inference/profile.html").read_text()
    assert "The model does not fit" in report
    assert ">wide<" in report
    assert f">{16 * 128 * 128 * 1024 * 9:,}<" in report


def test_the_profile_of_a_function_lists_its_operations_and_not_its_arguments(monkeypatch, tmp_path):
    engine = {"autoReport.all": "true", "autoReport.directory": str(tmp_path)}
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", json.dumps(engine))
    with on_ipus(1) as strategy:
        strategy.run(tf.function(lambda x: x @ x), args=[tf.ones([2, 2])])
    report = next(tmp_path.rglob("profile.html")).read_text()
    assert ("MatMul" in report, "Placeholder" in report) == (True, False)


def test_tf_poplar_flags(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("TF_POPLAR_FLAGS", f"--executable_cache_path={tmp_path} --show_progress_bar=false")
    hits = []
    for ipus in (1, 1, 2):
        with on_ipus(ipus):
            fit(regression())
        hits.append("loaded from the cache" in capsys.readouterr().err)
    assert hits == [False, True, False]
    monkeypatch.setenv("TF_POPLAR_FLAGS", "--use_ipu_model")
    with on_ipus(32):
        assert regression().predict(np.zeros((32, 4)), batch_size=1).shape == (32, 4)
    assert (ipu.utils.running_on_ipu_model(), devices.holders()) == (True, {})
    monkeypatch.setenv("TF_POPLAR_FLAGS", "--use_synthetic_data")
    with pytest.raises(ValueError, match="--use_synthetic_data in TF_POPLAR_FLAGS is not simulated"):
        on_ipus(1)


@tf.function(jit_compile=True)
def add_up(iterator, queue, total):
    for _ in tf.range(3):
        total.assign_add(next(iterator))
        queue.enqueue({"total": total})


def test_a_compiled_loop_reads_an_iterator_and_fills_a_queue():
    queues = ipu.ipu_outfeed_queue
    every, last = queues.IPUOutfeedQueue(), queues.IPUOutfeedQueue(queues.IPUOutfeedMode.LAST)
    numbers, total = iter(tf.data.Dataset.range(100)), tf.Variable(0, dtype=tf.int64)
    with on_ipus(1) as strategy:
        for queue in (every, every, last):
            strategy.run(add_up, args=[numbers, queue, total])
    assert every.dequeue()["total"].numpy().tolist() == [0, 1, 3, 6, 10, 15]
    assert every.dequeue()["total"].shape == [0]
    assert int(last.dequeue()["total"]) == 36
    with on_ipus(2) as strategy, pytest.raises(NotImplementedError, match="Replicating a loop of your own"):
        strategy.run(add_up, args=[numbers, every, total])


def test_a_strategy_without_iterators_runs_a_step_for_each_batch_of_the_host():
    on_ipus(1)
    strategy = ipu.ipu_strategy.IPUStrategyV1(enable_dataset_iterators=False)
    double = tf.function(lambda x: 2 * x)
    with strategy.scope():
        assert [strategy.run(double, [one]).numpy() for one in tf.data.Dataset.range(3)] == [0, 2, 4]


def test_a_queue_in_a_replicated_model_gains_a_dimension():
    queue = ipu.ipu_outfeed_queue.IPUOutfeedQueue()

    class Watch(keras.layers.Layer):
        def call(self, x):
            if not queue.enqueued:
                queue.enqueue(x)
            return x

    x = data(12)[0]
    with on_ipus(2):
        keras.Sequential([keras.Input(4), Watch()]).predict(x, batch_size=2)
    np.testing.assert_array_equal(queue.dequeue(), x.reshape(3, 2, 2, 4))


@pytest.mark.parametrize(
    "statement",
    [
        "from tensorflow.python.ipu import cross_replica_ops",
        "ipu.ipu_compiler.compile(lambda: 1)",
        "import ipu_tensorflow_addons.v1",
        "ipu.ipu_strategy.IPUStrategy(enable_keras_extensions=False)",
        "ipu.distributed.popdist_strategy.PopDistStrategy().run(print)",
        "ipu.custom_ops",
        "keras.ipu.layers",
        "ipu.config.IPUConfig().experimental",
        "ipu.config.IPUConfig().auto_select_ipu = 1",
        "ipu.config.IPUConfig().floating_point_behaviour.oflo = True",
        "regression().train_on_batch(*data(2))",
        "regression().set_replication_options('MEAN')",
        "regression().set_pipelining_options(4, batch_serialization_iterations=2)",
    ],
)
def test_a_missing_part_says_so(statement):
    with on_ipus(1), pytest.raises(Exception, match="is not simulated"):
        exec(statement)


def test_the_pages_list_every_public_name():
    pages = [(ROOT / f"docs/simulator/{name}.md").read_text() for name in ("tensorflow", "tensorflow-1")]
    names = (name for page in pages for name in re.findall(r"`([\w.-]+)`", page.split("## Names")[1]))
    listed = {name.rpartition(".")[2] for name in names}
    modules = [*(getattr(ipu, name) for name in ipu.__all__), addons.layers, addons.optimizers]
    public = {
        *(name for module in modules for name in module.__all__),
        *(name.rpartition(".")[2] for name in ipu.config._DEFAULTS),
        *(method.__name__ for method in methods.ALL),
        *stages.WITHOUT_EFFECT,
        *addons.layers.WITHOUT_EFFECT,
        *addons.optimizers.WITHOUT_EFFECT,
        *(f"--{name}" for name in flags.WITHOUT_EFFECT),
    }
    assert public - listed == set()
    assert importlib.import_module("tensorflow.keras").ipu is ipu.keras
