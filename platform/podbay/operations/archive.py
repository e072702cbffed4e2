"""The backup's format, which every later release must read: a gzipped tar of these, in this order.

    podbay-backup.json       the manifest
    database/<table>.jsonl   a JSON object for each row
    secrets/                 secret-key, and admin-token if there was one
    storage/                 this machine's storage pool, if it has one
    end                      empty; it shows that nothing is missing

gzip's checksum covers all of it.
"""

import gzip
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from workspaces import archives
from workspaces.errors import Conflict, Invalid

FORMAT = 2  # 1 is the same, but has no hard links and no sparse members
MANIFEST, DATABASE, SECRETS, STORAGE, END = "podbay-backup.json", "database", "secrets", "storage", "end"
_MAX_MANIFEST_BYTES = 2**20


class _Versioned(BaseModel):
    format: int


class Manifest(_Versioned):
    release: str
    created_at: datetime
    migrations: list[tuple[str, str]]
    has_storage: bool


def verify(path: Path) -> Manifest:
    """Read a whole backup to check it, and give its manifest. It writes nothing."""
    with opened(path) as archive:
        members = archives.safe_members(archive)
        first = next(members, None)
        if first is None or first.name != MANIFEST:
            raise tarfile.TarError("it does not begin with a manifest")
        text = archives.content_of(archive, first).read(_MAX_MANIFEST_BYTES)
        if (found := _Versioned.model_validate_json(text).format) > FORMAT:
            raise Conflict(
                "later_release",
                f"{path} is from a later release of Podbay: its format is {found}.",
                "Install that release or a later one.",
            )
        manifest = Manifest.model_validate_json(text)
        parts = []
        for member in members:
            if (member.issym() or member.islnk()) and not member.name.startswith(f"{STORAGE}/"):
                raise tarfile.TarError(f"{member.name!r} is a link")
            if "/" not in member.name:
                parts.append(member.name)
        if parts != [DATABASE, SECRETS, *([STORAGE] if manifest.has_storage else []), END]:
            raise tarfile.TarError("a part is missing")
        return manifest


@contextmanager
def opened(path: Path) -> Iterator[tarfile.TarFile]:
    """Open a backup as a stream, and turn any damage into a refusal."""
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            yield archive
            while stream.read(2**20):  # the checksum is compared at the very end
                pass
    except (gzip.BadGzipFile, EOFError, zlib.error, tarfile.TarError, ValidationError) as error:
        cause = "its manifest cannot be read" if isinstance(error, ValidationError) else error
        raise Invalid(
            "damaged_backup",
            f"{path} is damaged, or is not a backup of Podbay's ({cause}).",
            "Nothing was changed. Copy it again, or use an earlier backup.",
        ) from None
