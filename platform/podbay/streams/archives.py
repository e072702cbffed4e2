"""Files as streamed answers, for the console, the API and hosts alike."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from typing import BinaryIO

from asgiref.sync import async_to_sync
from django.http import HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.utils.http import content_disposition_header

from podbay.accounts.models import User
from podbay.web.database import before_a_long_wait, poll
from workspaces.errors import Conflict
from workspaces.models import Download, Volume
from workspaces.protocol import Folder
from workspaces.storage import downloads

BLOCK_BYTES = 2**20
WAIT_SECONDS = 45  # under the minute after which proxies tend to give up


def streamed(file: BinaryIO, content_type: str) -> StreamingHttpResponse:
    """Answer with an open file, and close it."""
    length = os.fstat(file.fileno()).st_size
    return StreamingHttpResponse(
        _blocks(file), content_type=content_type, headers={"Content-Length": str(length)}
    )


def archive_of(volume: Volume, folder: Folder, name: str, user: User) -> HttpResponseBase:
    """Answer with a folder as a gzipped tar; or with a 202 to ask again, if its host is still packing it."""
    title = downloads.title_of(name)
    download = downloads.request(volume, folder, title, actor=user)
    if not has_arrived(download):
        return ask_again()
    try:
        if download.problem:
            raise Conflict("download_failed", download.problem, "Copy parts of it with podbay cp.")
        response = streamed(download.archive.open("rb"), "application/gzip")
    except FileNotFoundError:
        raise Conflict("download_taken", "Another request of yours got this archive.", "Ask again.") from None
    finally:
        downloads.remove(download)
    response["Content-Disposition"] = content_disposition_header(True, f"{title}.tar.gz") or ""
    return response


def has_arrived(download: Download) -> bool:
    """Wait a while for a host to send a download, and say whether it has, or has failed."""
    before_a_long_wait()
    async_to_sync(_wait_for)(download)
    return download.ended_at is not None


def ask_again() -> HttpResponse:
    text = "The files are still on their way. A browser asks again by itself.\n"
    return HttpResponse(text, "text/plain", status=202, headers={"Retry-After": "1", "Refresh": "1"})


async def _wait_for(download: Download) -> None:
    limit = time.monotonic() + WAIT_SECONDS
    while not download.ended_at and time.monotonic() < limit:
        await asyncio.sleep(0.05)
        if not (latest := await poll(Download.objects.filter(pk=download.pk).first)):
            return
        download.ended_at, download.problem, download.found = latest.ended_at, latest.problem, latest.found


async def _blocks(file: BinaryIO) -> AsyncIterator[bytes]:
    with file:
        while block := await asyncio.to_thread(file.read, BLOCK_BYTES):
            yield block
