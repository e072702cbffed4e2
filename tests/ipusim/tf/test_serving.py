import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from keras_models import data, on_ipus, regression
from tensorflow import keras
from tensorflow.python import ipu

import model_runtime
import popef
from ipusim import devices

FOUR = (tf.TensorSpec([4], tf.float32),)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    return tmp_path / "model"


def served(folder, **inputs):
    loaded = tf.saved_model.load(str(folder))
    results = loaded.signatures["serving_default"](**{name: tf.constant(one) for name, one in inputs.items()})
    return {name: one.numpy().tolist() for name, one in results.items()}


def metadata(folder):
    reader = popef.Reader()
    reader.parseFile(next((folder / "assets").iterdir()))
    return reader.metadata()[0]


def test_a_step_is_exported_with_its_variables_frozen(folder):
    weight = tf.Variable(3.0)
    with on_ipus(1):
        run = ipu.serving.export_single_step(lambda x, y: (x * weight, y + 1), folder, 16, FOUR * 2)
        weight.assign(100.0)
        x = np.arange(4, dtype=np.float32)
        assert run(x, x)[0].numpy().tolist() == [0, 3, 6, 9]
    assert served(folder, x=x, y=x) == {"output_0": [0, 3, 6, 9], "output_1": [1, 2, 3, 4]}
    assert [one.name() for one in metadata(folder).anchors()] == ["x", "y", "output_0", "output_1"]


def test_a_pipeline_between_steps_on_the_cpu(folder):
    first, second = tf.Variable(tf.ones([4, 1000])), tf.Variable(tf.ones([1000, 500]))
    with on_ipus(2):
        run = ipu.serving.export_pipeline(
            [lambda scale, x: scale * x[None] @ first, lambda x: (x @ second)[0, :4]],
            folder,
            iterations=2,
            inputs=[2.0],
            predict_step_signature=FOUR,
            input_dataset=tf.data.Dataset.from_tensors(["0"] * 4),
            preprocessing_step=lambda text: tf.strings.to_number(text),
            postprocessing_step=tf.function(tf.reduce_max, input_signature=FOUR),
            output_names="top",
        )
        assert run(list("1234"))[0] == 20_000
        held = [holder.memory_bytes // 10**6 for holder in devices.holders().values()]
    assert (held, metadata(folder).numIpus()) == ([0, 2], 2)
    assert served(folder, text=list("1234")) == {"top": 20_000}


@pytest.mark.parametrize("stages", [None, [0, 1]])
def test_a_keras_model_serves_what_it_learned(folder, stages):
    x, y = data(16)
    with on_ipus(2):
        model = regression(stages, steps_per_execution=4)
        if stages:
            model.set_pipelining_options(4)
        model.fit(x, y, batch_size=2, verbose=0)
        model.export_for_ipu_serving(folder, batch_size=8)
    ipu.config.reset_ipu_configuration()
    name, expected = model.input_names[0], model(x[:8]).numpy()
    np.testing.assert_allclose(served(folder, **{name: x[:8]})["output_0"], expected, atol=1e-5)
    runner = model_runtime.ModelRunner(folder / "assets/application.popef")
    result = np.frombuffer(runner.execute({name: x})["output_0"], "float32")
    np.testing.assert_allclose(result.reshape(16, 4), model(x), atol=1e-5)
    assert [holder.memory_bytes > 0 for holder in devices.holders().values()] == [True] * len(stages or "a")


def test_recurrent_and_normalizing_layers_are_served_without_the_simulator(folder):
    layers, ids = keras.layers, np.array([[1, 2, 3], [4, 0, 2]], np.int32)
    with on_ipus(1):
        first = keras.Input(3, batch_size=2, dtype="int32", name="ids")
        model = keras.Sequential(
            [first, layers.Embedding(5, 4), layers.LSTM(3), layers.BatchNormalization(), layers.Dropout(0.5)]
        )
        ipu.serving.export_keras(model, folder)
    program = (
        "import sys, tensorflow as tf; loaded = tf.saved_model.load(sys.argv[1]);"
        f"print(*loaded.signatures['serving_default'](ids=tf.constant({ids.tolist()}))['output_0'].numpy().flat);"
        "assert 'ipusim_tensorflow' not in sys.modules"
    )
    # -S leaves out the import hook, which loads a part of the simulator along with TensorFlow.
    plain = {"PYTHONPATH": str(Path(tf.__file__).parents[1])}
    printed = subprocess.check_output([sys.executable, "-S", "-c", program, folder], env=plain, text=True)
    np.testing.assert_allclose(np.array(printed.split(), float), model(ids).numpy().flat, atol=1e-5)


def test_a_folder_is_purged_only_on_request_and_only_by_an_export_that_works(folder):
    (folder / "old").touch()
    with on_ipus(1):
        with pytest.raises(ValueError, match="not an empty folder"):
            ipu.serving.export_single_step(tf.negative, folder, 1, FOUR)
        with pytest.raises(ValueError, match="output_names"):
            ipu.serving.export_single_step(
                tf.negative, folder, 1, FOUR, output_names=["a", "b"], purge_export_dir=True
            )
        assert [path.name for path in folder.iterdir()] == ["old"]
        ipu.serving.export_single_step(tf.negative, folder, 1, FOUR, purge_export_dir=True)
    assert sorted(path.name for path in folder.iterdir()) == ["assets", "saved_model.pb", "variables"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("export_single_step(tf.negative, folder, 1)", "Pass predict_step_signature"),
        ("export_keras(regression(), folder)", "Give the batch size"),
        ("export_keras(outside, folder, 2)", "IPUStrategy's scope"),
        ("export_pipeline([tf.abs] * 2, folder, 2, predict_step_signature=FOUR)", "needs 2 IPUs"),
        ("export_pipeline([tf.abs] * 2, folder, 1, None, [0, 0], predict_step_signature=FOUR)", "from 2"),
        ("export_single_step(tf.reduce_sum, folder, 1, FOUR, None, None, None, None, tf.abs, FOUR)", "takes"),
    ],
)
def test_an_export_that_cannot_work_says_why(folder, call, message):
    names = {**globals(), "outside": regression(), "folder": folder}
    with on_ipus(1), pytest.raises(ValueError, match=message):
        exec(f"ipu.serving.{call}", names)
