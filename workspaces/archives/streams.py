"""Blocks of bytes, as a file that can be read."""

import io
from collections.abc import Iterator
from typing import IO, Any


def reader(blocks: Iterator[bytes]) -> IO[bytes]:
    """Wrap blocks in a file object, which takes each only when it is read."""
    return io.BufferedReader(_Blocks(filter(None, blocks)))


class _Blocks(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count
