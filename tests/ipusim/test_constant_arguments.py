"""Arguments other than tensors are compiled in, so a change must never give the first call's answer."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from models import on_ipu

import poptorch
from ipusim import executables

ONE = torch.ones(1)


@dataclass
class Record:
    data: object


class Slotted:
    __slots__ = ("data",)

    def __init__(self, data):
        self.data = data

    def __repr__(self):
        return "Slotted"


class Settings:
    scale = 1


def spike(height):
    """The only value that differs is one that repr leaves out."""
    array = np.zeros(2000, "float32")
    array[1000] = height
    return array


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (np.asarray, lambda array: array),
        (lambda array: {"a": [array]}, lambda nested: nested["a"][0]),
        (lambda array: array.astype(object), lambda array: array.astype("float32")),
        (lambda array: Record(torch.from_numpy(array)), lambda record: record.data),
        (lambda array: Slotted([Record(array)]), lambda box: box.data[0].data),
    ],
)
def test_other_data_is_refused_and_equal_data_accepted(pack, unpack):
    wrapped = on_ipu(lambda self, value: torch.as_tensor(unpack(value)).sum())
    assert [wrapped(pack(spike(3))).item() for _ in range(2)] == [3, 3]
    with pytest.raises(poptorch.Error, match=r"Value mismatch.*from_numpy.*registerCustomArgParser"):
        wrapped(pack(spike(4)))


def test_a_changed_attribute_is_pointed_out_once(capsys):
    settings = Settings()
    settings.scale, settings.itself, settings.folder = 2, settings, Path("a", "b")
    wrapped = on_ipu(lambda self, x, settings: x * settings.scale)
    wrapped(ONE, settings)
    assert str(settings.folder) == "a/b"
    wrapped(ONE, settings)
    assert not capsys.readouterr().err
    settings.scale = 3
    assert [wrapped(ONE, settings).item() for _ in range(2)] == [2, 2]
    assert capsys.readouterr().err.count("attributes of args[1] have changed") == 1


def test_an_export_without_fingerprints_still_runs(tmp_path):
    path = tmp_path / "model"
    on_ipu(lambda self, x, array: x * torch.as_tensor(array).sum()).compileAndExport(path, ONE, spike(3))
    archive = executables.read(path)
    for key in ("arrays", "fields"):
        del archive.document["arguments"]["args[1]"][key]
    executables.write(path, archive)
    assert poptorch.load(path)(ONE, spike(3)).item() == 3
