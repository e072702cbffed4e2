"""The tutorial works as it is written."""

import zipfile

from tests.manual import tutorial


def test_the_tutorial_leads_from_scripts_up_to_a_trained_model(page, tmp_path):
    with tutorial.start_podbay("docker") as podbay:
        done = tutorial.follow(podbay, page, home=tmp_path)
        assert done.returncode == 0, done.stderr
        assert "first-model is stopped." in done.stdout
        assert podbay.api.ipus_free() == 16
    with zipfile.ZipFile(tmp_path / "first-model.pt") as weights:
        assert b"layers.0.weight" in weights.read("model/data.pkl")
