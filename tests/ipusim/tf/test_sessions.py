"""TensorFlow 1's style: compiled computations, loops, queues, optimizers and pipelines."""

import json
from functools import partial

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from graph_models import OPTIMIZERS, X, assert_close, batches, configure, error, layer, loss_of, plain
from tensorflow.python import ipu
from tensorflow.python.ipu import loops, optimizers, pipelining_ops
from tensorflow.python.ipu.ipu_compiler import compile
from tensorflow.python.ipu.ipu_infeed_queue import IPUInfeedQueue
from tensorflow.python.ipu.ipu_outfeed_queue import IPUOutfeedMode, IPUOutfeedQueue
from tensorflow.python.ipu.scopes import ipu_scope, ipu_shard

from ipusim import devices
from ipusim_tensorflow.sessions import seeds

STAGES = [lambda x, y: (layer(0, x), y), lambda x, y: error(layer(1, x), y)]


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default():
        yield


def run(build, ipus, data=None, runs=1, mode=None, **options):
    """Compile `build(infeed, outfeed)` before configuring. Gives its results, outfeed and weights."""
    infeed, outfeed = IPUInfeedQueue(batches() if data is None else data), IPUOutfeedQueue(mode)
    with ipu_scope("/device:IPU:0"):
        compiled = compile(partial(build, infeed, outfeed))
    fed_out = outfeed.dequeue() if outfeed.enqueued else []
    configure(ipus, **options)
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), infeed.initializer])
        results = [session.run(compiled) for _ in range(runs)]
        return results[-1], session.run(fed_out), session.run(tf.trainable_variables())


def training(optimizer, iterations=4):
    def build(infeed, outfeed):
        def body(x, y):
            loss = loss_of(x, y)
            return outfeed.enqueue(loss), optimizer.minimize(loss)

        return loops.repeat(iterations, body, infeed_queue=infeed)

    return build


def pipeline(optimizer=None, count=4, stages=STAGES, **options):
    def choose(loss):
        return pipelining_ops.OptimizerFunctionOutput(optimizer, loss)

    return lambda infeed, outfeed: pipelining_ops.pipeline(
        stages,
        count,
        infeed_queue=infeed,
        outfeed_queue=outfeed,
        optimizer_function=optimizer and choose,
        **options,
    )


def numbers():
    return tf.data.Dataset.range(100).map(lambda number: tf.cast(number, tf.float32))


class Subclass(optimizers.IpuOptimizer):
    """Keeps the simulator from seeing what it wraps."""


CROSS, ACCUMULATE = optimizers.CrossReplicaOptimizer, optimizers.GradientAccumulationOptimizerV2


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize(
    ("wrap", "replicas", "accumulated", "divisor"),
    [
        (lambda opt: opt, 1, 1, 1),
        (CROSS, 1, 1, 1),
        (CROSS, 4, 1, 4),
        (lambda opt: ACCUMULATE(opt, 4), 1, 4, 1),
        (lambda opt: optimizers.GradientAccumulationOptimizer(opt, 2), 1, 2, 1),
        (lambda opt: optimizers.CrossReplicaGradientAccumulationOptimizer(opt, 2), 2, 2, 2),
        (lambda opt: optimizers.CrossReplicaGradientAccumulationOptimizerV2(opt, 2), 4, 2, 4),
        (lambda opt: ACCUMULATE(CROSS(opt), 2, reduction_method="mean"), 2, 2, 4),
        (lambda opt: ACCUMULATE(Subclass(CROSS(opt)), 2), 2, 2, 2),
        (lambda opt: CROSS(ACCUMULATE(opt, 2)), 2, 2, 2),
    ],
)
def test_training_matches_plain_tensorflow(name, wrap, replicas, accumulated, divisor):
    _, losses, weights = run(training(wrap(OPTIMIZERS[name]())), replicas, runs=3)
    expected_losses, expected = plain(name, 12 // accumulated, replicas * accumulated, divisor)
    assert losses.shape == ((12, replicas) if replicas > 1 else (12,))
    assert_close(losses.ravel(), expected_losses)
    assert_close(weights, expected)


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize(
    ("ipus", "options", "replicas", "divisor"),
    [
        (2, {}, 1, 1),
        (4, {}, 2, 2),
        (4, {"device_mapping": [0, 0], "reduction_method": "mean"}, 4, 16),
        (2, {"pipeline_schedule": pipelining_ops.PipelineSchedule.Interleaved}, 1, 1),
    ],
)
def test_a_pipeline_matches_plain_tensorflow(name, ipus, options, replicas, divisor):
    build = pipeline(CROSS(OPTIMIZERS[name]()), repeat_count=2, outfeed_loss=True, **options)
    _, losses, weights = run(build, ipus, runs=2)
    expected_losses, expected = plain(name, 4, 4 * replicas, divisor)
    assert_close(losses.ravel(), expected_losses)
    assert_close(weights, expected)


def test_replicas_with_no_cross_replica_optimizer_train_apart():
    _, losses, weights = run(training(OPTIMIZERS["adam"]()), 2)
    for replica in (1, 0):
        with tf.Graph().as_default():
            _, alone, own = run(training(OPTIMIZERS["adam"]()), 1, batches().shard(2, replica))
        assert_close(losses[:, replica], alone)
    assert_close(weights, own)


def test_each_replica_has_its_own_loop_state_and_the_host_gets_the_first():
    def build(infeed, outfeed):
        def body(total, number):
            return total + number, outfeed.enqueue({"total": total + number})

        return loops.repeat(3, body, [100.0], infeed)

    result, fed_out, _ = run(build, 2, numbers())
    assert result == [106]
    assert fed_out["total"].tolist() == [[100, 101], [102, 104], [106, 109]]


@pytest.mark.parametrize(("ipus", "last"), [(1, 5), (2, [10, 11])])
def test_a_queue_of_the_last_values(ipus, last):
    def build(infeed, outfeed):
        return loops.repeat(3, lambda number: outfeed.enqueue(number), infeed_queue=infeed)

    data = numbers().map(lambda number: {"number": number})
    assert run(build, ipus, data, runs=2, mode=IPUOutfeedMode.LAST)[1].tolist() == last


def test_a_while_loop_and_a_loop_inside_another():
    def build(infeed, outfeed):
        def add_twice(total, number):
            return loops.repeat(2, lambda total: total + number, [total])

        return loops.while_loop(lambda total: total < 20, add_twice, [0.0], infeed)

    assert run(build, 2, numbers())[0] == [2 * (0 + 2 + 4 + 6)]


def test_a_pipelines_outfeed_and_the_effects_of_its_stages():
    def count(scale, number):
        tf.get_variable("seen", initializer=0.0).assign_add(1.0)
        return {"scaled": scale * number, "number": number}

    stages = [count, lambda scaled, number: (scaled, number)]
    options = {"inputs": [10.0], "outfeed_mask": [False, True], "accumulate_outfeed": True}
    _, [sums], [seen] = run(pipeline(None, 2, stages, repeat_count=2, **options), 4, numbers())
    assert (sums.tolist(), seen) == ([[20, 40], [100, 120]], 4)


def test_a_computation_gives_its_results_as_the_sdk_shapes_them():
    x = tf.placeholder(tf.float32, [None])
    counter = tf.get_variable("counter", initializer=0, use_resource=True)
    one = compile(lambda x: (x + 1, counter.assign_add(1, read_value=False)), [x])
    nested, nothing = compile(lambda x: {"x": -x}, [x]), compile(tf.no_op)
    configure(1)
    with tf.Session() as session:
        session.run(counter.initializer)
        assert session.run([one, nested, nothing], {x: [2]}) == [[3], {"x": -2}, None]
        assert session.run(counter) == 1


@pytest.mark.parametrize("scope", [ipu_scope, tf.device])
def test_only_a_run_that_computes_on_the_ipu_attaches(scope):
    with scope("/device:IPU:0"):
        weight = tf.Variable(tf.random.uniform([2], 1, 1))
        with ipu_shard(1):
            doubled = weight * 2
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert session.run(weight).tolist() == [1, 1]
        with pytest.raises(RuntimeError, match="has not been configured"):
            session.make_callable(doubled)()
        configure(1)
        with pytest.raises(ValueError, match="spread over 2 IPUs, and 1 are configured"):
            session.run(doubled)
        configure(4)
        assert session.run(doubled).tolist() == [2, 2]
    assert [holder.memory_bytes > 0 for holder in devices.holders().values()] == [False, True] * 2


def test_a_pipeline_is_counted_and_profiled(monkeypatch, tmp_path):
    engine = {"autoReport.all": "true", "autoReport.directory": str(tmp_path)}
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", json.dumps(engine))
    run(pipeline(OPTIMIZERS["adam"](), offload_weight_update_variables=False), 2)
    # Stage 0 has 16 weights, their gradients and two moments, and Adam's two powers. It holds x and tanh's
    # result for three batches. An operation reads one 2 × 4 activation and makes one.
    assert devices.holders()[0].memory_bytes == 4 * 64 + 8 + 3 * 64 + 64
    report = (tmp_path / "computation/profile.html").read_text()
    assert ("layer1" in report, "infeed[0]" in report, "ipu_scratch" in report) == (True, True, False)


def test_a_computation_that_does_not_fit_is_refused():
    large = compile(lambda x: tf.nn.relu(tf.tile(x, [2**28])), [[1.0]])
    configure(1)
    with tf.Session() as session, pytest.raises(tf.errors.ResourceExhaustedError, match="Out of memory"):
        session.run(large)


@pytest.mark.parametrize("before_building", [False, True])
def test_the_ipus_seed_decides_their_random_numbers(monkeypatch, before_building):
    monkeypatch.setattr(seeds, "_seed", None)

    def draw(seed):
        if before_building:
            ipu.utils.reset_ipu_seed(seed)
        with tf.Graph().as_default(), tf.Session() as session:
            drawn = compile(lambda: tf.random.uniform([]))
            if not before_building:
                ipu.utils.reset_ipu_seed(seed)
            [number] = session.run(drawn)
            with pytest.raises(NotImplementedError, match=r"before the first Session\.run"):
                ipu.utils.reset_ipu_seed(seed)
            return number

    configure(1)
    assert draw(1) == draw(1) != draw(2)


def enqueues_after_the_loop(infeed, outfeed):
    return outfeed.enqueue(loops.repeat(2, lambda total, x, y: total + x, [X[0]], infeed))


def clips_after_the_update(infeed, outfeed):
    def body(x, y):
        with tf.control_dependencies([CROSS(OPTIMIZERS["adam"]()).minimize(loss_of(x, y))]):
            return tf.group([one.assign(tf.clip_by_value(one, -1, 1)) for one in tf.trainable_variables()])

    return loops.repeat(2, body, infeed_queue=infeed)


@pytest.mark.parametrize("build", [enqueues_after_the_loop, clips_after_the_update])
def test_what_taking_turns_would_get_wrong_runs_on_one_replica_only(build):
    run(build, 1)
    with tf.Graph().as_default(), pytest.raises(NotImplementedError, match="on 2 replicas is not simulated"):
        run(build, 2)


SGD = tf.train.GradientDescentOptimizer(0.1)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (training(ACCUMULATE(SGD, 3)), "does not divide the loop's 4 iterations"),
        (lambda *_: ACCUMULATE(SGD, 2).minimize(loss_of(X[0], X[1])), r"Use it in loops\.repeat"),
        (pipeline(SGD, count=6), "needs a multiple of 4"),
        (pipeline(count=1), "needs at least 2"),
        (pipeline(SGD, batch_serialization_iterations=2), "batch_serialization_iterations is not simulated"),
        (pipeline(SGD, continuous_weight_updates=True), "continuous_weight_updates is not simulated"),
        (pipeline(SGD, device_mapping=[0, 3]), "spread over 4 IPUs"),
        (pipeline(tf.keras.optimizers.SGD()), r"one of tf\.compat\.v1\.train's optimizers"),
        (lambda infeed, _: loops.repeat(2, loss_of, [], infeed), r"1 tensor\(s\) for 0 input"),
        (lambda _, outfeed: [outfeed.enqueue(1.0), outfeed.enqueue(2.0)], "in one place only"),
        (lambda *_: IPUInfeedQueue(numbers().batch(3)), "drop_remainder=True"),
    ],
)
def test_a_mistake_is_explained(build, expected):
    with pytest.raises(Exception, match=expected):
        run(build, 2)


def test_an_operation_that_a_body_does_not_return_is_not_run():
    def build(infeed, outfeed):
        def body(x, y):
            SGD.minimize(loss_of(x, y))
            return outfeed.enqueue(x)

        return loops.repeat(2, body, infeed_queue=infeed)

    np.testing.assert_array_equal(run(build, 1)[2], plain("adam", 0, 1, 1)[1])
