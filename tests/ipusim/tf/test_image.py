"""The tensorflow image as a user meets it: pip, the SDK's wheel, TensorBoard and the quickstarts."""

import contextlib
import json
import re
import socket
import subprocess
import sys
import time
import urllib.request

import pytest
import tensorflow as tf
from keras_models import data, on_ipus, regression
from tensorflow import keras


def test_pip_leaves_the_framework_alone(image):
    asked = ["tensorflow==2.12.0", "keras>=3", "numpy>=1.26", "tensorflow-cpu"]
    result = image.run("python", "-m", "pip", "install", "--dry-run", "--no-index", *asked)
    assert "Would install" not in result.stdout
    assert f"the image's tensorflow {tf.__version__} stays" in result.stderr
    assert result.stderr.count("WARNING: ipusim: ") == 3


def test_a_numpy_from_before_this_python_gives_way(image):
    result = image.run("python", "-m", "pip", "install", "--dry-run", "--no-index", "numpy==1.18.5")
    assert "1.23.5" in result.stderr


def test_the_sdks_wheel_gives_a_fresh_environment_the_image(image, tmp_path):
    script = f"""
        set -e
        python -m venv own && source own/bin/activate
        pip install --no-index {image.sdk}/*/tensorflow-2*.whl
        python -c 'from tensorflow.python import ipu; print(ipu.config.IPUConfig.__name__)'
    """
    assert image.run("bash", "-c", script, cwd=tmp_path).stdout.endswith("IPUConfig\n")


def test_tensorboard_serves_what_its_callback_wrote(image, tmp_path):
    with on_ipus(2):
        callback = keras.callbacks.TensorBoard(tmp_path, histogram_freq=1, update_freq="batch")
        model = regression(steps_per_execution=2)
        history = model.fit(*data(8), batch_size=2, epochs=3, callbacks=[callback], verbose=0).history
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        f"{sys.base_prefix}/bin/tensorboard",
        f"--logdir={tmp_path}",
        f"--port={port}",
        "--host=127.0.0.1",
    ]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    points = []
    with subprocess.Popen(command, env=image.environment()) as server:
        try:
            give_up = time.monotonic() + 120
            while len(points) < 3 and server.poll() is None and time.monotonic() < give_up:
                time.sleep(0.3)
                with contextlib.suppress(OSError):
                    url = f"http://127.0.0.1:{port}/data/plugin/scalars/scalars?run=train&tag=epoch_loss"
                    points = json.load(opener.open(url))
            assert b"<tb-webapp" in opener.open(f"http://127.0.0.1:{port}/").read()
        finally:
            server.terminate()
    assert [value for _, _, value in points] == pytest.approx(history["loss"])


def accuracy(text):
    return float(re.search(r"Test accuracy: ([\d.]+)%", text)[1])


def test_keras_replication(execute):
    text = execute("keras-replication")
    assert accuracy(text) > 90
    assert float(re.search(r"differ by at most (\S+)", text)[1]) <= 1e-5
    assert "partial batch" in text
    assert text.count("1330MHz") == 4


def test_keras_pipelining(execute):
    text = execute("keras-pipelining")
    assert accuracy(text) > 90
    assert "needs a multiple of 8" in text
    assert "Profile: profiles/training/profile.html" in text
    assert text.count("Estimated memory in MiB") == 2


def test_tensorflow_1(execute):
    text = execute("tensorflow-1", IPUSIM_TENSORFLOW_VERSION="1")
    looped, pipelined = text.split("shape (96, 2)", 1)
    assert "shape (48, 4)" in looped
    assert min(accuracy(looped), accuracy(pipelined)) > 90
    assert text.count("1330MHz") == 4


def test_pip_finds_nothing_broken_in_the_image():
    check = subprocess.run([f"{sys.base_prefix}/bin/python", "-m", "pip", "check"], capture_output=True)
    assert check.stdout == b"No broken requirements found.\n"


VERSION_1 = """
import tensorflow as tf
from tensorflow.keras import layers
from tensorflow.nn import xw_plus_b
from tensorflow.python import ipu

assert not tf.executing_eagerly() and tf.train.AdamOptimizer and tf.compat.v2.train.Checkpoint
assert layers.BatchNormalization is tf.compat.v1.keras.layers.BatchNormalization
assert tf.estimator.inputs.numpy_input_fn and not hasattr(tf, "contrib")
x = tf.placeholder(tf.float32, [1, 2])
with ipu.scopes.ipu_scope("/device:IPU:0"):
    y = ipu.ipu_compiler.compile(lambda x: tf.layers.dense(x, 1, kernel_initializer="ones"), [x])
config = ipu.config.IPUConfig()
config.auto_select_ipus = 1
config.configure_ipu_system()
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    print(session.run(y, {x: [[1, 2]]})[0].item())
for statement in ("tf.contrib.layers", "import tensorflow.contrib.slim", "from tensorflow import contrib"):
    try:
        exec(statement)
    except (AttributeError, ImportError) as error:
        print(error)
"""


def test_a_session_that_asks_for_version_1_gets_it_from_a_plain_import(image):
    result, *errors = image.run("python", "-c", VERSION_1, IPUSIM_TENSORFLOW_VERSION="1").stdout.splitlines()
    assert result == "3.0"
    assert ["runs on TensorFlow 2.6 here" in error for error in errors] == [True] * 3
