"""Gathers the chunks of an upload out of sight, so that a file is replaced only by a whole one."""

import asyncio
from dataclasses import dataclass

from tornado.web import HTTPError

from podbay_toolkit.drafts import Draft

FIRST_CHUNK, LAST_CHUNK = 1, -1
CHUNK_TIMEOUT_SECONDS = 900


@dataclass
class Upload:
    """One file that is arriving."""

    draft: Draft
    next_chunk: int
    expiry: asyncio.TimerHandle


class Uploads:
    """The uploads that are under way. One whose next chunk never comes is dropped."""

    def __init__(self) -> None:
        self._under_way: dict[str, Upload] = {}

    def add(self, file: str, chunk: int, content: bytes) -> None:
        """Take one chunk. The last one puts the file in place, and any failure ends the upload."""
        if chunk == FIRST_CHUNK:
            self._give_up(file)
            draft = Draft(file)
        elif (upload := self._under_way.get(file)) and chunk in (upload.next_chunk, LAST_CHUNK):
            self._under_way.pop(file).expiry.cancel()
            draft = upload.draft
        else:
            self._give_up(file)
            raise HTTPError(409, "Part of the upload is missing, so the file is as it was. Upload it again.")
        try:
            draft.file.write(content)
        except OSError:
            draft.discard()
            raise
        if chunk == LAST_CHUNK:
            draft.commit()
        else:
            expiry = asyncio.get_running_loop().call_later(CHUNK_TIMEOUT_SECONDS, self._give_up, file)
            self._under_way[file] = Upload(draft, chunk + 1, expiry)

    def _give_up(self, file: str) -> None:
        if upload := self._under_way.pop(file, None):
            upload.expiry.cancel()
            upload.draft.discard()
