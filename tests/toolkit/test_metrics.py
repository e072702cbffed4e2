"""Metrics, as programs really write them."""

import json
import math
import os
import struct

import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary import Writer
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from podbay_toolkit.metrics.publisher import MetricsReader
from workspaces.protocol import Metrics

MESSAGE_BYTES = 2**18


def read(reader, *, is_complete=True):
    while reader.read(is_complete=is_complete):
        pass
    text = json.dumps(reader.facts(), ensure_ascii=False, allow_nan=False).encode()
    assert len(text) < MESSAGE_BYTES
    return Metrics.model_validate_json(text)


def of_lines(folder, content):
    (folder / "metrics.jsonl").write_bytes(content)
    return read(MetricsReader(folder))


@pytest.mark.parametrize("start, end", [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n"), (b"\n ", b" \n\n")])
def test_the_last_value_and_the_curve_of_each_number(tmp_path, start, end):
    lines = [
        b'{"step": 10, "loss": 2, "note": "x", "best": true}',
        b'{"step": 20, "loss": 0.5, "val": {"f1": -1}}',
    ]
    metrics = of_lines(tmp_path, start + end.join(lines))
    assert metrics.last == {"step": 20, "loss": 0.5, "val/f1": -1}
    assert metrics.curves == {"loss": [(10, 2), (20, 0.5)], "val/f1": [(20, -1)]}
    assert metrics.bad_lines == 0


def test_bad_lines_are_counted_and_numbers_that_are_not_finite_are_gaps(tmp_path):
    bad = [b"{'a': 1}", b"[1]", b"\xff\xfe\x00", b'{"a":' * 50_000, b'{"a": "' + b"x" * 3 * 2**20 + b'"}']
    odd = [
        b'{"a": NaN}',
        b'{"a": 3, "b": 1e999, "step": NaN}',
        b'{"c": ' + b"9" * 5000 + b', "\\u0000\\ud800": 1}',
    ]
    metrics = of_lines(tmp_path, b"\n".join([b'{"a": 1}', *bad, *odd, b""]))
    assert metrics.last == {"a": 3, "b": None, "step": None, "c": None, "\ufffd?": 1}
    assert metrics.curves["a"] == [(1, 1), (2, None), (3, 3)]
    assert metrics.bad_lines == len(bad)


def test_half_a_line_waits_and_a_rewritten_file_begins_again(tmp_path):
    file, reader = tmp_path / "metrics.jsonl", MetricsReader(tmp_path)
    file.write_text('{"a": 1}\n{"a": 2')
    assert read(reader, is_complete=False) == Metrics(last={"a": 1}, curves={"a": [(1, 1)]})
    file.write_text('{"a": 1}\n{"a": 25}\n')
    assert read(reader, is_complete=False).curves == {"a": [(1, 1), (2, 25)]}
    file.write_text('{"b": 1}\n{"b": 25}\n{"b": 3}\n')
    assert read(reader, is_complete=False).last == {"b": 3}


@pytest.mark.parametrize("count", [50_001, pytest.param(3_000_001, marks=pytest.mark.full)])
def test_a_long_curve_is_thinned_evenly_and_keeps_its_ends(tmp_path, count):
    lines = (b'{"step": %d, "loss": %d}\n' % (step, 2 * step) for step in range(count))
    metrics = of_lines(tmp_path, b'{"rare": 7}\n' + b"".join(lines))
    steps = [int(step) for step, value in metrics.curves["loss"] if value == 2 * step]
    assert metrics.last == {"rare": 7, "step": count - 1, "loss": 2 * (count - 1)}
    assert len(steps) > 125 and steps[-1] == count - 1 and steps[:-1] == list(range(0, count - 1, steps[1]))


def test_the_most_and_the_longest_still_fit_in_one_message(tmp_path):
    entry = {f"{'é' * 200}{number}": -math.pi * 1e-300 for number in range(500)}
    lines = (json.dumps({"step": -math.e * 1e100 * step, **entry}) for step in range(1, 498))
    metrics = of_lines(tmp_path, "\n".join(lines).encode())
    assert (len(metrics.last), len(metrics.curves)) == (200, 24)


def test_a_pipe_in_the_files_place_is_passed_over(tmp_path):
    os.mkfifo(tmp_path / "metrics.jsonl")
    os.mkfifo(tmp_path / "events.out.tfevents.1")
    assert read(MetricsReader(tmp_path)) == Metrics()


def test_tensorboards_files_in_both_of_their_forms(tmp_path):
    for folder, loss in (("train", 0.25), ("validation", 0.5)):  # as tensors, which TensorFlow 2 writes
        writer = Writer(str(tmp_path / "logs/20270101-1200" / folder))
        writer.add_scalar("loss", 1, step=0)
        writer.add_scalar("loss", loss, step=5)
        writer.close()
    writer = EventFileWriter(str(tmp_path / "runs/Jan01_podbay"))  # as plain values, which PyTorch writes
    event = Event(step=3)
    event.summary.value.add(tag="accuracy", simple_value=0.75)
    event.summary.value.add(tag="sample").image.encoded_image_string = b"x" * 100
    writer.add_event(event)
    writer.close()
    [file] = (tmp_path / "runs/Jan01_podbay").iterdir()
    with file.open("ab") as damaged:
        damaged.write(struct.pack("<Q4x", 3) + b"\xff\xff\xff" + bytes(4) + struct.pack("<Q4x", 2**60))

    metrics = read(MetricsReader(tmp_path))
    assert metrics.last == {"train/loss": 0.25, "validation/loss": 0.5, "accuracy": 0.75}
    assert metrics.curves["validation/loss"] == [(0, 1), (5, 0.5)]
