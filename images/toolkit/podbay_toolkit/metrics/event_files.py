"""Follows the scalars in TensorBoard's files."""

import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from podbay_toolkit.metrics.series import Series, SeriesByName

RECORDS_AT_ONCE = 10_000
MAX_RECORD_BYTES = 2**20  # a larger one is a picture or a graph
MAX_FILES = 1000
_HEAD = struct.Struct("<Q4x")  # a record's length and its checksum; then come the data and theirs
_CHECKSUM_BYTES = 4
_FORMATS = {1: "<f", 2: "<d", 3: "<i", 9: "<q", 19: "<e"}  # of TensorFlow's numeric types


class EventFiles:
    """Reads what has been added to the event files below a folder. Those of one folder are one run."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._offsets: dict[Path, int] = {}
        self._by_folder: dict[Path, SeriesByName] = defaultdict(SeriesByName)

    def look_for_files(self) -> None:
        for folder, _, names in os.walk(self._top):
            for name in names:
                if ".tfevents" in name and len(self._offsets) < MAX_FILES:
                    self._offsets.setdefault(Path(folder, name), 0)

    def read(self) -> bool:
        """Read some records, and say whether there were any. Files' names put the older first."""
        for file in sorted(self._offsets):
            with suppress(OSError):
                if file.is_file() and self._read(file):
                    return True
        return False

    def series(self) -> dict[str, Series]:
        """Name each by its tag; and after its folder, if several have that tag, as Keras' two do."""
        folders_of = defaultdict(list)
        for folder, by_tag in self._by_folder.items():
            for tag in by_tag:
                folders_of[tag].append(folder)
        named = {}
        for tag, folders in folders_of.items():
            common = os.path.commonpath(folders)
            for folder in folders:
                named[tag if folder == Path(common) else f"{folder.relative_to(common)}/{tag}"] = (
                    self._by_folder[folder][tag]
                )
        return named

    def _read(self, file: Path) -> bool:
        began = self._offsets[file]
        with file.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            for _ in range(RECORDS_AT_ONCE):
                stream.seek(self._offsets[file])
                if len(head := stream.read(_HEAD.size)) < _HEAD.size:
                    break
                [length] = _HEAD.unpack(head)
                if (end := stream.tell() + length + _CHECKSUM_BYTES) > size:  # it is still being written
                    break
                self._offsets[file] = end
                if length <= MAX_RECORD_BYTES:
                    for tag, step, value in _scalars(stream.read(length)):
                        self._by_folder[file.parent].add(tag, step, value)
        return self._offsets[file] > began


def _scalars(record: bytes) -> Iterator[tuple[str, float, float]]:
    # Here, since most jobs have no such file, and need not wait for these.
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event

    with suppress(DecodeError):
        event = Event.FromString(record)
        for value in event.summary.value:
            number = value.simple_value if value.HasField("simple_value") else _only_number(value.tensor)
            if number is not None:
                yield value.tag, event.step, float(number)


def _only_number(tensor: Any) -> float | None:
    """Read a tensor of no dimensions, which is how TensorFlow 2 writes a scalar."""
    layout = _FORMATS.get(tensor.dtype)
    if layout is None or tensor.tensor_shape.dim:
        return None
    if len(tensor.tensor_content) == struct.calcsize(layout):
        return struct.unpack(layout, tensor.tensor_content)[0]
    return next(iter([*tensor.float_val, *tensor.double_val, *tensor.int_val, *tensor.int64_val]), None)
