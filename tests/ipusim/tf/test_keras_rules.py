"""The mistakes that stop a Keras program on the SDK stop it here."""

import numpy as np
import pytest
import tensorflow as tf
from keras_models import data, on_ipus, regression
from tensorflow import keras
from tensorflow.python import ipu

import ipusim

Schedule = ipu.ops.pipelining_ops.PipelineSchedule
PAIRS = tf.data.Dataset.from_tensor_slices(data(12))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"x": data(7)[0], "y": data(7)[1], "batch_size": 2}, "7 samples end in a partial batch of 1"),
        ({"x": PAIRS.batch(2)}, "drop_remainder=True"),
        ({"x": (data(2) for _ in range(4))}, "generator cannot feed an IPU"),
        ({"x": PAIRS.batch(2, drop_remainder=True).filter(lambda x, y: True)}, "Pass steps_per_epoch"),
        ({"x": PAIRS.batch(12, drop_remainder=True)}, "each of 2 replica"),
        ({"x": PAIRS.batch(2, drop_remainder=True)}, r"steps_per_execution \(2\) must divide the 3 steps"),
    ],
)
def test_data_must_make_whole_executions_of_one_shape(arguments, expected):
    with on_ipus(2), pytest.raises(ValueError, match=expected):
        regression(steps_per_execution=2).fit(**arguments)


def batch_ends(model, **arguments):
    ends = []
    callback = keras.callbacks.LambdaCallback(on_batch_end=lambda step, logs: ends.append(step))
    model.fit(PAIRS.batch(1, drop_remainder=True), callbacks=[callback], verbose=0, **arguments)
    return ends


def test_callbacks_fire_once_an_execution_and_steps_count_for_each_replica(capsys):
    with on_ipus(2):
        model, long = regression(steps_per_execution=3), regression(steps_per_execution=100)
    assert batch_ends(model) == [2, 5]
    assert batch_ends(model, steps_per_epoch=3, epochs=2) == [2, 2]
    model.set_asynchronous_callbacks(True)
    assert batch_ends(model) == [0, 1, 2, 3, 4, 5]
    assert batch_ends(long) == [5]
    assert "cut from 100 to the 6 steps" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("ipus", "per_execution", "pipelining", "expected"),
    [
        (2, 4, {}, "is None, but the grouped schedule of 2 pipeline stages needs a multiple of 4"),
        (2, 6, {"gradient_accumulation_steps_per_replica": 6}, "multiple of 4"),
        (
            2,
            3,
            {"gradient_accumulation_steps_per_replica": 3, "pipeline_schedule": Schedule.Interleaved},
            "of 2",
        ),
        (2, 6, {"gradient_accumulation_steps_per_replica": 4}, "steps_per_execution is 6, but must be a mul"),
        (1, 4, {"gradient_accumulation_steps_per_replica": 4}, "need 2 IPUs, and 1 are configured"),
        (2, 4, {"device_mapping": [0]}, "one for each of 2 stages"),
        (2, 4, {"gradient_accumulation_steps_per_replica": 0}, "positive integer"),
        (2, 4, {"gradient_accumulation_reduction_method": "max"}, "'sum', 'mean' or 'running_mean'"),
    ],
)
def test_a_pipelines_counts(ipus, per_execution, pipelining, expected):
    with on_ipus(ipus), pytest.raises(ValueError, match=expected):
        model = regression([0, 1], steps_per_execution=per_execution)
        model.set_pipelining_options(**pipelining)
        model.fit(*data(12), batch_size=1)


def test_the_sequential_schedule_has_no_minimum_and_stages_may_share_an_ipu():
    with on_ipus(2):
        model = regression([0, 1, 2])
    model.set_pipelining_options(device_mapping=[0, 1, 0])
    with pytest.raises(ValueError, match=r"at least the number of pipeline stages \(3\)"):
        model.predict(data(4)[0], batch_size=1)
    model.set_pipelining_options(device_mapping=[0, 1, 0], pipeline_schedule=Schedule.Sequential)
    model.fit(*data(4), batch_size=1, verbose=0)
    assert [usage.weights for usage in ipusim.memory_estimate(model).ipus] == [160, 80]


def functional(stages):
    x = inputs = keras.Input(4)
    shared = keras.layers.Dense(4, name="shared")
    for stage in stages:
        if stage is None:
            x = shared(x)
        else:
            with keras.ipu.PipelineStage(stage):
                x = shared(x)
    return keras.Model(inputs, x)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        with keras.ipu.PipelineStage(0):
            self.first, self.second = keras.layers.Dense(8), keras.layers.Dense(4)

    def call(self, x):
        x = self.first(x) * 2
        with keras.ipu.PipelineStage(1):
            return self.second(x)


def nested():
    model = keras.Sequential([regression(), keras.layers.Dense(4, use_bias=False)])
    inner, last = assignments = model.get_pipeline_stage_assignment()
    assert isinstance(inner, keras.ipu.SequentialNestedModelPipelineStageAssignment)
    for one, stage in zip([*inner.pipeline_stage_assignments, last], [0, 1, 1]):
        one.pipeline_stage = stage
    model.set_pipeline_stage_assignment(assignments)
    return model


@pytest.mark.parametrize(
    ("make", "weights"),
    [(lambda: functional([0, 1]), [80, 80]), (Subclassed, [160, 144]), (nested, [80, 144])],
)
def test_the_ways_to_assign_stages(make, weights):
    with on_ipus(2):
        model = make()
        model.compile("sgd", "mse", steps_per_execution=4)
        model.set_pipelining_options(4)
        model.fit(*data(4), batch_size=1, verbose=0)
    assert [usage.weights for usage in ipusim.memory_estimate(model).ipus] == weights


def test_an_assignment_can_be_read_printed_and_reset():
    with on_ipus(2):
        model = functional([0, 1])
    assignments, lines = model.get_pipeline_stage_assignment(), []
    assert [(one.layer.name, one.node_index, one.pipeline_stage) for one in assignments] == [
        ("shared", 0, 0),
        ("shared", 1, 1),
    ]
    assignments[1].pipeline_stage = 0
    model.set_pipeline_stage_assignment(assignments)
    model.print_pipeline_stage_assignment_summary(print_fn=lines.append)
    model.reset_pipeline_stage_assignment()
    model.print_pipeline_stage_assignment_summary(print_fn=lines.append)
    assert [line[-1] for line in lines if line.startswith("shared (Dense)")] == ["0", "0", "0", "1"]
    with pytest.raises(ValueError, match="Only a Sequential model takes a list of stage numbers"):
        model.set_pipeline_stage_assignment([0, 1])


@pytest.mark.parametrize(
    ("stages", "expected"),
    [([0, None], "shared has no pipeline stage"), ([0, 2], "no gaps"), ([1, 0], "only move to later stages")],
)
def test_stages_that_make_no_pipeline(stages, expected):
    with on_ipus(4), pytest.raises(ValueError, match=expected):
        model = functional(stages)
        model.compile(steps_per_execution=2)
        model.predict(np.zeros((4, 4)), batch_size=1)


def test_nothing_runs_eagerly_or_unconfigured():
    with ipu.ipu_strategy.IPUStrategy().scope(), pytest.raises(RuntimeError, match="configure_ipu_system"):
        regression().fit(*data(4), batch_size=2)
    with on_ipus(1) as strategy:
        with pytest.raises(ValueError, match="Leave run_eagerly out"):
            regression(run_eagerly=True).fit(*data(4), batch_size=2)
        with pytest.raises(ValueError, match="does not support eager execution"):
            strategy.run(lambda: 1)


def test_a_model_from_outside_the_scope_stays_on_the_cpu_and_says_so(capsys):
    model = regression()
    with on_ipus(2):
        assert len(model.predict(data(7)[0], batch_size=2)) == 7
    assert "made outside the strategy's scope" in capsys.readouterr().err


def test_many_models_bring_no_warning_of_retracing(caplog):
    with on_ipus(1):
        for _ in range(6):
            regression().predict(data(2)[0], batch_size=2)
    assert "retracing" not in caplog.text
