import json
import textwrap

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

PRELUDE = """\
import os, pathlib, shutil, sys
import torch, poptorch
from torch import nn

class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 3)
    def forward(self, x, labels=None):
        scores = self.layer(x)
        return scores if labels is None else (scores, nn.functional.cross_entropy(scores, labels))

x, labels = torch.ones(8, 4), torch.zeros(8, dtype=torch.long)
"""


@pytest.fixture
def check(image, tmp_path):
    def run(source, *options, args=(), **variables):
        (tmp_path / "train.py").write_text(PRELUDE + textwrap.dedent(source))
        result = image.run(
            "ipusim", "check", *options, "train.py", *args, check=False, cwd=tmp_path, **variables
        )
        result.report = json.loads(result.stdout) if "--json" in options else None
        return result

    return run


def lines(findings):
    return [finding["code"] for finding in findings]


def test_a_good_program_passes_without_training_and_leaves_the_users_files_alone(check, tmp_path):
    earlier = {name: f"earlier {name}" for name in ("weights.pt", "log.txt", "notes.txt", "best.pt")}
    for name, text in earlier.items():
        (tmp_path / name).write_text(text)
    result = check(
        """
        class Samples(torch.utils.data.Dataset):
            def __len__(self):
                return 16_000
            def __getitem__(self, index):
                return x[0], labels[0]

        log = open("log.txt", "a")
        pathlib.Path("download").write_text("data")
        assert sys.argv[1:] == ["--json", "-x"]
        options = poptorch.Options().replicationFactor(2).deviceIterations(4)
        loader = poptorch.DataLoader(options, Samples(), batch_size=2)
        assert sum(1 for _ in loader) == 1000
        model = Classifier()
        before = model.layer.weight.detach().clone()
        training, steps = poptorch.trainingModel(model, options), 0
        for epoch in range(5):
            for batch in loader:
                scores, loss = training(*batch)
                steps += 1
                print("loss", loss)
        assert (steps, scores.shape, loss.shape) == (3 + 4, (4, 3), (2,))
        assert model.layer.weight.equal(before)

        print(" and more", file=log, flush=True)
        assert open("log.txt").read() == "earlier log.txt and more\\n"
        pathlib.Path("notes.txt").write_text("new")
        os.makedirs("runs/1")
        for name in ("weights.pt", "runs/1/weights.pt", "best.tmp"):
            torch.save(model.state_dict(), name)
        os.replace("best.tmp", "best.pt")
        for name in ("weights.pt", "runs/1/weights.pt", "best.pt"):
            model.load_state_dict(torch.load(name))
        assert poptorch.inferenceModel(model)(x).shape == (8, 3)
        """,
        "--json",
        args=["--json", "-x"],
        IPUSIM_IPUS="0",
    )
    report = result.report
    assert (result.returncode, report["verdict"], report["ipus"]) == (0, "passed", 4), result.stderr
    models = [(one["name"], one["kind"], one["ipus"]) for one in report["models"]]
    assert models == [("Classifier", "training", 2), ("Classifier", "inference", 1)]
    assert report["models"][1]["memory_bytes"][0]["weights"] == 15 * 4
    assert "loss tensor" in result.stderr
    left = {path.name: path.read_text() for path in tmp_path.iterdir() if path.name != "train.py"}
    assert left == {**earlier, "download": "data"}


def test_every_refusal_comes_at_once_with_its_line(check):
    result = check(
        """
        class Wrong(nn.Module):
            def __init__(self):
                super().__init__()
                self.lstm = nn.LSTM(4, 4, num_layers=2)
                self.on_host = torch.ones(4)
            def forward(self, x):
                x = x + self.on_host
                if x.sum() > 0:
                    x = x.triu()
                return self.lstm(x[None])[0]

        class Wide(nn.Module):
            def forward(self, x):
                return (x[:1, :1].expand(20_000, 20_000) * 2).sum()

        wrong = poptorch.inferenceModel(Wrong(), poptorch.Options().replicationFactor(4))
        wrong(x)
        poptorch.inferenceModel(Wide())(x)
        wrong.destroy()
        classifier = poptorch.inferenceModel(Classifier())
        for batch in torch.utils.data.DataLoader(torch.ones(1003, 4), batch_size=10):
            classifier(batch)
        """,
        *("--json", "--ipus", "4"),
        IPUSIM_MEMORY_CHECK="off",
        POPTORCH_IPU_MODEL="1",
    )
    report = result.report
    assert (result.returncode, report["verdict"], report["incomplete"]) == (1, "refused", None)
    expected = [
        ("x = x + self.on_host", "Expected an IPU tensor"),
        ("if x.sum() > 0:", "needs a tensor's data"),
        ("x = x.triu()", "triu"),
        ("return self.lstm(x[None])[0]", "num_layers"),
        ("poptorch.inferenceModel(Wide())(x)", "Out of memory"),
        ("poptorch.inferenceModel(Wide())(x)", "the inference model Wrong holds 4"),
        ("classifier(batch)", "Shape mismatch"),
    ]
    assert lines(report["refusals"]) == [code for code, _ in expected]
    for finding, (_, words) in zip(report["refusals"], expected):
        assert words in finding["message"]
    assert [one["fits"] for one in report["models"]] == [True, False, True]


def test_a_notebooks_refusal_names_its_cell_and_shell_commands_are_left_out(image, tmp_path):
    cells = [
        new_markdown_cell("# Title"),
        new_code_cell(f"%matplotlib inline\n!touch made\n%pip install nothing\n{PRELUDE}"),
        new_code_cell("%%bash\ntouch made"),
        new_code_cell("\n\nclass Upper(nn.Module):\n    def forward(self, x):\n        return x.triu()"),
        new_code_cell("%%time\nassert os.path.exists('first.ipynb')\npoptorch.inferenceModel(Upper())(x)"),
    ]
    notebook = tmp_path / "first.ipynb"
    notebook.write_text(nbformat.writes(new_notebook(cells=cells)), encoding="utf-8-sig")
    result = image.run("ipusim", "check", notebook, check=False)
    assert result.returncode == 1, result.stdout + result.stderr
    assert result.stdout.startswith(f"{notebook}, cell 4:5: refused")
    for said in ("    return x.triu()\n", "  - touch made\n", "  - %%bash\n", "The check cannot know"):
        assert said in result.stdout
    assert "incomplete" not in result.stdout
    assert not (tmp_path / "made").exists()


def test_it_stops_before_a_file_is_deleted(check, tmp_path):
    (tmp_path / "runs/1").mkdir(parents=True)
    (tmp_path / "runs/1/weights.pt").write_text("trained")
    result = check("shutil.rmtree('runs', ignore_errors=True)")
    assert result.returncode == 2
    assert f"would delete {tmp_path}/runs/1/weights.pt" in result.stdout
    assert (tmp_path / "runs/1/weights.pt").read_text() == "trained"


FOR_EVER = "model = poptorch.inferenceModel(Classifier())\nwhile True: model(x)"


@pytest.mark.full
@pytest.mark.parametrize(
    ("source", "options", "status", "said"),
    [
        ("pass", [], 2, "compiled no PopTorch model"),
        ("import not_installed", [], 2, "No module named 'not_installed'"),
        ("poptorch.inferenceModel(Classifier())(x); sys.exit(3)", [], 2, "exited with 3"),
        ("poptorch.inferenceModel(Classifier())(x); sys.exit()", [], 0, "It needs 1 IPU(s)"),
        ("assert poptorch.inferenceModel(Classifier())(x).sum() < 0", [], 2, "placeholders or short epochs"),
        (FOR_EVER, ["--timeout", "1"], 2, "pass --models 1"),
        (FOR_EVER, ["--models", "1"], 0, "Passed"),
        ("poptorch.inferenceModel(Classifier())(x[:, :3])", [], 1, "scores = self.layer(x)"),
        ("poptorch.trainingModel(Classifier())(x)", [], 1, "find a loss"),
        ("o = poptorch.Options(); poptorch.DataLoader(o, x); o.deviceIterations(2)", [], 1, "frozen"),
        ("m = poptorch.inferenceModel(Classifier()); m(x); m.cycleCount()", [], 2, "not simulated"),
        ("os.rename('train.py', 'other.py')", [], 2, "would move"),
        ("os.open('train.py', os.O_WRONLY | os.O_TRUNC)", [], 2, "would change"),
    ],
)
def test_verdicts(check, source, options, status, said):
    result = check(source, *options)
    assert (result.returncode, said in result.stdout) == (status, True), result.stdout + result.stderr


@pytest.mark.full
def test_a_custom_operation_with_no_equivalent_is_named_and_the_rest_is_checked(check):
    report = check(
        """
        class Own(nn.Module):
            def forward(self, x):
                return poptorch.custom_op([x], "Cube", "com.example", 1, [x])[0]

        assert poptorch.inferenceModel(Own())(x).shape == x.shape
        """,
        "--json",
    ).report
    assert (report["verdict"], report["incomplete"], len(report["models"])) == ("unknown", None, 1)
    assert "Cube (domain com.example, version 1)" in report["not_simulated"][0]["message"]


@pytest.mark.full
def test_safetensors_does_not_overwrite_a_checkpoint(image_with, tmp_path):
    (tmp_path / "model.safetensors").write_text("trained")
    saves = "from safetensors.torch import save_file\nsave_file({'x': x}, 'model.safetensors')"
    (tmp_path / "train.py").write_text(f"{PRELUDE}poptorch.inferenceModel(Classifier())(x)\n{saves}")
    image_with("safetensors").run("ipusim", "check", "train.py", cwd=tmp_path)
    assert (tmp_path / "model.safetensors").read_text() == "trained"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["missing.py"], "There is no file missing.py"),
        (["broken.ipynb"], "is damaged"),
        (["broken.ipynb", "--json"], "Put the check's own options before"),
        (["--ipus", "3", "broken.ipynb"], "invalid choice"),
    ],
)
def test_bad_arguments(image, tmp_path, arguments, said):
    (tmp_path / "broken.ipynb").write_text('{"cells": [')
    result = image.run("ipusim", "check", *arguments, check=False, cwd=tmp_path)
    assert (result.returncode, said in result.stderr) == (2, True), result.stderr
