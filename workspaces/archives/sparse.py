"""Files with holes: where their data lies, and how a tar archive carries them.

A sparse file counts for little against a quota, so no copy of it may cost more, in space or in time.
"""

import errno
import os
import tarfile
from collections.abc import Iterator

BLOCK_BYTES = 2**16
_SIZE_FIELD, _CHECKSUM_FIELD = slice(124, 136), slice(148, 155)

Extent = tuple[int, int]  # an offset and a length


def data_extents(descriptor: int, size: int) -> list[Extent]:
    """List the parts of a file's first `size` bytes that are not holes."""
    extents, end = [], 0
    while end < size:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
            end = min(size, os.lseek(descriptor, start, os.SEEK_HOLE))
        except OSError as error:
            if error.errno != errno.ENXIO:  # only a hole is left
                raise
            break
        if start < end:
            extents.append((start, end - start))
    return extents


def read_extents(descriptor: int, extents: list[Extent]) -> Iterator[bytes]:
    """Read these parts.

    What a file has lost meanwhile reads as zeros, as its size is already in the header.
    """
    for start, length in extents:
        for offset in range(start, start + length, BLOCK_BYTES):
            count = min(BLOCK_BYTES, start + length - offset)
            yield os.pread(descriptor, count, offset).ljust(count, b"\0")


def is_all_zeros(block: bytes) -> bool:
    """Say whether a block could be a hole."""
    return block.count(0) == len(block)


def extent_map(extents: list[Extent], size: int) -> bytes:
    """Write the list with which a sparse member's data begins. An empty extent marks the file's end."""
    numbers = [len(extents) + 1, *(number for extent in extents for number in extent), size, 0]
    text = b"".join(b"%d\n" % number for number in numbers)
    return text + bytes(-len(text) % tarfile.BLOCKSIZE)


class SparseMember(tarfile.TarInfo):
    """A member in GNU's sparse format 1.0, which GNU tar, bsdtar and Python read, but Python cannot write."""

    def mark_sparse(self, real_size: int) -> None:
        """Add the headers of that format, for a file that is `real_size` long with its holes."""
        self.pax_headers = {
            "GNU.sparse.major": "1",
            "GNU.sparse.minor": "0",
            "GNU.sparse.name": self.name,
            "GNU.sparse.realsize": str(real_size),
        }
        # For a reader that does not know the format: it must not take the raw data for the file.
        self.name = "GNUSparseFile.0/data"

    def tobuf(self, *args: object, **kwargs: object) -> bytes:
        """Keep a size of 8 GiB or more out of the extended header, where Python takes it for the real one."""
        size, self.size = self.size, 0
        headers = super().tobuf(*args, **kwargs)  # type: ignore[arg-type]
        self.size = size
        last = bytearray(headers[-tarfile.BLOCKSIZE :])
        last[_SIZE_FIELD] = tarfile.itn(size, 12, tarfile.GNU_FORMAT)  # type: ignore[attr-defined]
        last[_CHECKSUM_FIELD] = b"%06o\0" % tarfile.calc_chksums(last)[0]  # type: ignore[attr-defined]
        return headers[: -tarfile.BLOCKSIZE] + last
