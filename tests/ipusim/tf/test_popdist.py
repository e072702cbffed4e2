"""Keras under poprun."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from keras_models import data, regression
from tensorflow import keras


def poprun(options, folder):
    command = [sys.executable, "-c", "from ipusim.tools.poprun import main; main()", *options.split()]
    program = [sys.executable, Path(__file__).with_name("popdist_program.py"), folder]
    return subprocess.run([*command, *program], capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("instances", [1, 2])
def test_any_number_of_instances_equals_plain_keras_on_the_combined_batch(tmp_path, instances):
    result = poprun(f"--num-instances {instances} --num-replicas 4", tmp_path)
    assert result.returncode == 0, result.stderr
    plain = regression(optimizer=keras.optimizers.SGD(0.1, momentum=0.9))
    plain.set_weights(list(np.load(tmp_path / "first-0.npz").values()))
    plain.fit(*data(64), batch_size=2 * 4 * 2, epochs=2, shuffle=False, verbose=0)
    for index in range(instances):
        for ours, theirs in zip(np.load(tmp_path / f"last-{index}.npz").values(), plain.get_weights()):
            np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=0)


def test_a_model_must_fill_the_replica_that_poprun_gives(tmp_path):
    assert "Pass --ipus-per-replica 1 to poprun" in poprun("--ipus-per-replica 2", tmp_path).stderr
