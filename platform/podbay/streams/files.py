"""A file of a workspace or a job, or a folder's listing, fetched from its host with no session."""

from pathlib import PurePosixPath
from typing import BinaryIO

from django.http.response import HttpResponseBase
from django.utils.http import content_disposition_header

from podbay.accounts.models import User
from podbay.streams import archives
from workspaces.errors import Conflict, NotFound, Refusal
from workspaces.models import Download, Volume
from workspaces.policy import policy
from workspaces.protocol import Folder, Listing
from workspaces.storage import downloads
from workspaces.wording import GIB, size


class TooLarge(Refusal):
    status = 409


def fetch(
    volume: Volume, folder: Folder, path: str, user: User, max_bytes: int | None = None
) -> Listing | BinaryIO | None:
    """Give a folder's listing, or a file that is open; or None if it is still on its way."""
    max_bytes = min(max_bytes or 2**62, int(policy.max_download_gib * GIB))
    download = downloads.request_path(volume, folder, path, max_bytes, actor=user)
    if not archives.has_arrived(download):
        Download.objects.filter(pk=download.pk).update(is_awaited=False)
        return None
    try:
        return _content(download)
    except FileNotFoundError:
        raise Conflict("download_taken", "Another request of yours got this file.", "Ask again.") from None
    finally:
        downloads.remove(download)


def answer(volume: Volume, folder: Folder, path: str, user: User) -> HttpResponseBase | Listing:
    """Give a folder's listing, or answer with a file; or with a 202, if that is still on its way."""
    if (found := fetch(volume, folder, path, user)) is None:
        return archives.ask_again()
    return found if isinstance(found, Listing) else _as_attachment(found, path)


def _as_attachment(file: BinaryIO, path: str) -> HttpResponseBase:
    """Answer with a user's file, in a way that no browser runs as a page or a script."""
    response = archives.streamed(file, "application/octet-stream")
    name = "".join(character for character in PurePosixPath(path).name if character.isprintable())
    response["Content-Disposition"] = content_disposition_header(True, name) or ""
    response["Content-Security-Policy"] = "sandbox; default-src 'none'"
    return response


def _content(download: Download) -> Listing | BinaryIO:
    if download.problem:
        raise Conflict("download_failed", download.problem, "Or download all the files.")
    if download.found == "too_large":
        detail = f"The file is over {size(download.max_bytes or 0)}."
        raise TooLarge("file_too_large", detail, "Copy it with podbay cp.")
    if download.found == "folder":
        return Listing.model_validate_json(download.archive.read_bytes())
    if download.found == "file":
        return download.archive.open("rb")
    raise NotFound("file")
