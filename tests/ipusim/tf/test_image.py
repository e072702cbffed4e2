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


def test_pip_finds_nothing_broken_in_the_image():
    check = subprocess.run([f"{sys.base_prefix}/bin/python", "-m", "pip", "check"], capture_output=True)
    assert check.stdout == b"No broken requirements found.\n"
