import html
import json
import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from models import Function, Regression, batch, options
from torch import nn

import poptorch
from ipusim import schedules


def rows(path, heading):
    """The text of each cell of a section's table."""
    section = path.read_text().split(f"<h2>{heading}</h2>")[1].split("</section>")[0]
    return [
        [html.unescape(re.sub("<.*?>", "", cell)) for cell in re.findall("<td.*?>(.*?)</td>", row)]
        for row in re.findall("<tr>(.*?)</tr>", section)[1:]
    ]


def test_the_counts_of_a_small_pipeline_worked_out_by_hand(tmp_path):
    opts = options(iterations=2, accumulation=3, replicas=2).enableProfiling(tmp_path)
    poptorch.trainingModel(Regression(ipus=(0, 1)), opts)(*batch(60))
    report = tmp_path / "training/profile.html"
    # A micro-batch of 5 through a 4 × 4 layer is 80 multiply-adds.
    assert [row[:2] + row[3:4] for row in rows(report, "Operations by stage")] == [
        ["0", "0", "80"],
        ["1", "1", "80"],
    ]
    assert rows(report, "Schedule") == [
        ["Stage 0, IPU 0", "F1", "F2", "F3B1", "B2", "B3"],
        ["Stage 1, IPU 1", "", "F1B1", "F2B2", "F3B3", ""],
    ]
    assert ["layers.1.0", "1", "", "80 B", "80 B", "0.0%", "80"] in rows(report, "Memory by layer")
    assert rows(report, "Host transfers") == [
        ["x", "To the IPUs", "float32 [5, 4]", "80 B", "12", "960 B"],
        ["target", "To the IPUs", "float32 [5, 4]", "80 B", "12", "960 B"],
        ["output[0]", "To the host", "float32 [5, 4]", "80 B", "2", "160 B"],
        ["output[1]", "To the host", "float32 []", "4 B", "2", "8 B"],
    ]
    assert not re.search(r"<script|src=|href=|url\(|\d ?(ms|cycles)\b", report.read_text())


@pytest.mark.parametrize(
    ("layer", "multiply_adds"),
    [
        (nn.Conv2d(4, 6, 3, groups=2), 6 * 3 * 3 * 2 * 9),
        (nn.ConvTranspose2d(4, 6, 2), 4 * 5 * 5 * 6 * 4),
        (Function(lambda self, x: poptorch.for_loop(3, lambda y: y @ y, [x])[0]), 3 * 4 * 5**3),
    ],
)
def test_multiply_adds(tmp_path, layer, multiply_adds):
    poptorch.inferenceModel(layer, options().enableProfiling(tmp_path))(torch.randn(1, 4, 5, 5))
    assert rows(tmp_path / "inference/profile.html", "Operations by stage")[0][3] == f"{multiply_adds:,}"


def test_a_model_that_does_not_fit_gets_a_report_with_remedies(tmp_path, monkeypatch):
    engine = {"autoReport.all": "true", "autoReport.directory": str(tmp_path)}
    monkeypatch.setenv("POPLAR_ENGINE_OPTIONS", json.dumps(engine))
    with pytest.raises(poptorch.Error, match="Out of memory"):
        poptorch.inferenceModel(nn.Upsample(scale_factor=1024), options())(torch.zeros(4, 1, 8, 8))
    report = (tmp_path / "inference/profile.html").read_text()
    assert "The model does not fit" in report
    assert "a micro-batch of 2 instead of 4" in report


def test_names_stay_text_and_a_cache_hit_is_profiled_too(tmp_path, capsys):
    name = "../<script>&"
    for folder in ("first", "second"):
        opts = options().modelName(name).enableExecutableCaching(tmp_path / "cache")
        model = nn.Sequential()
        model.add_module("<img>", nn.Linear(4, 4))
        poptorch.inferenceModel(model, opts.enableProfiling(tmp_path / folder))(torch.zeros(1, 4))
    assert len(list((tmp_path / "cache").iterdir())) == 1
    report = (tmp_path / "second/_script_/profile.html").read_text()
    assert (html.escape(name) in report, "<script" in report, "<img" in report) == (True, False, False)
    assert f"Profile: {tmp_path}/second/_script_/profile.html" in capsys.readouterr().err


def test_a_folder_that_cannot_be_written_does_not_stop_the_model(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert (
        poptorch.inferenceModel(nn.ReLU(), options().enableProfiling(tmp_path / "file"))(torch.ones(1)) == 1
    )
    assert "could not be written" in capsys.readouterr().err


@settings(max_examples=60)
@given(
    st.sampled_from([schedules.GROUPED, schedules.INTERLEAVED, schedules.SEQUENTIAL]),
    st.integers(1, 5),
    st.integers(9, 12),
)
def test_a_schedule_keeps_its_order_and_holds_what_the_estimate_counts(kind, stages, micro_batches):
    schedule = schedules.Schedule(kind, stages, micro_batches, training=True)
    when = {(stage, way, piece): step for stage in range(stages) for step, way, piece in schedule.work(stage)}
    assert max(when.values()) + 1 == schedule.steps
    for piece in range(micro_batches):
        path = [when[stage, "F", piece] for stage in range(stages)]
        path += [when[stage, "B", piece] for stage in reversed(range(stages))]
        assert path == sorted(path)
    for stage in range(stages):
        places = {(step, way if kind == schedules.GROUPED else "") for step, way, _ in schedule.work(stage)}
        assert len(places) == 2 * micro_batches
        spans = [(when[stage, "F", piece], when[stage, "B", piece]) for piece in range(micro_batches)]
        held = [sum(start <= step <= end for start, end in spans) for step in range(schedule.steps)]
        assert max(held) == schedule.in_flight(stage)
