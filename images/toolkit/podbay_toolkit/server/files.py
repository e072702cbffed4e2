"""Serves a file for a download or for a tab of its own, from any folder that the file browser shows."""

import mimetypes
import os
from base64 import b64encode
from pathlib import Path
from urllib.parse import unquote, urlsplit

from jupyter_server.base.handlers import AuthenticatedFileHandler
from tornado import web

from podbay_toolkit.server import places

MAX_PAGE_BYTES = 50 * 2**20  # with all that is put into it
REFERENCES = {
    **dict.fromkeys(("img", "script", "source", "video", "audio"), "src"),
    "link": "href",
}
EMBEDDED_TYPES = ("image/", "video/", "audio/", "text/css", "text/javascript")


class FileHandler(AuthenticatedFileHandler):
    """Follows links, as the file browser does, and puts a page's pictures, styles and scripts into it.

    A page gets no origin, so that its scripts cannot drive Jupyter. Its requests therefore have no sign-in.
    """

    @classmethod
    def get_absolute_path(cls, root: str, path: str) -> str:
        return places.locate(path)

    def validate_absolute_path(self, root: str, absolute_path: str) -> str:
        if not os.path.isfile(absolute_path):
            raise web.HTTPError(404)
        return absolute_path

    @web.authenticated
    async def get(self, path: str, include_body: bool = True) -> None:
        file = Path(self.validate_absolute_path(self.root, places.locate(path)))
        is_page = mimetypes.guess_type(file)[0] == "text/html" and file.stat().st_size < MAX_PAGE_BYTES
        is_shown = "text/html" in self.request.headers.get("Accept", "") and not self.get_argument(
            "download", ""
        )
        if is_page and is_shown and (page := _with_its_files(file)):
            self.set_header("Content-Type", "text/html; charset=utf-8")
            self.set_header("Cache-Control", "no-store")
            await self.finish(page)
        else:
            await super().get(path, include_body=include_body)

    def compute_etag(self) -> None:
        """Give none, as Jupyter's own handler does not."""


def _with_its_files(file: Path) -> bytes | None:
    """Give a page with the files that it names as data. None means that it names none."""
    from bs4 import BeautifulSoup  # slow to import, and few sessions need it

    page = BeautifulSoup(file.read_bytes(), "html.parser")
    room, is_changed = MAX_PAGE_BYTES - file.stat().st_size, False
    for element in page.find_all(list(REFERENCES)):
        address = urlsplit(str(element.get(REFERENCES[element.name], "")))
        # By its real name: a link that is called a picture must not put a private file into the page.
        part = Path(os.path.realpath(file.parent / unquote(address.path).replace("\0", "")))
        kind = mimetypes.guess_type(part)[0] or ""
        if (
            address.scheme
            or address.netloc
            or address.path.startswith("/")
            or not kind.startswith(EMBEDDED_TYPES)
        ):
            continue
        if os.path.isfile(part) and os.access(part, os.R_OK) and part.stat().st_size <= room:
            room, is_changed = room - part.stat().st_size, True
            element[REFERENCES[element.name]] = f"data:{kind};base64,{b64encode(part.read_bytes()).decode()}"
    return page.encode("utf-8") if is_changed else None
