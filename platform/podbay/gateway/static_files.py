"""JupyterLab's and Notebook's scripts, from the gateway's own copy of the toolkit.

Their addresses name the toolkit's content and no session, so a browser keeps them from one session to the
next. Nothing here ever came from a sandbox.
"""

import asyncio
import gzip
import mimetypes
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from aiohttp import web

from workspaces import paths

ROUTE = "/static/{toolkit:toolkit-[0-9a-f]{12}}/{part}/{file:.+}"
TOOLKITS_HEADER = "X-Podbay-Toolkits"
MOST_TOOLKITS = 20

_BUILT = ".podbay-built"
_PARTS = {
    "lab": "share/jupyter/lab/static",
    "notebook": "lib/python3.*/site-packages/notebook/static",
    "extensions": "share/jupyter/labextensions",
}
_ALREADY_COMPRESSED = {".png", ".woff", ".woff2"}
_HEADERS = {
    "Cache-Control": "public, max-age=31536000, immutable",
    "Vary": "Accept-Encoding",
    "X-Content-Type-Options": "nosniff",
}


def offer() -> dict[str, str]:
    """Make the header that tells a sandbox which toolkits are here.

    With any other, it serves its own files.
    """
    last_used = {}
    for marker in _builds().glob(f"toolkit-{'?' * 12}/{_BUILT}"):
        with suppress(OSError):  # a host may be clearing it out
            last_used[marker.parent.name] = marker.stat().st_mtime
    return {TOOLKITS_HEADER: " ".join(sorted(last_used, key=last_used.__getitem__)[-MOST_TOOLKITS:])}


async def handle(request: web.Request) -> web.Response:
    """Serve one of Jupyter's static files.

    It needs no sign-in, as they are published and the same for everyone.
    """
    file = _find(**request.match_info)
    if file is None:
        raise web.HTTPNotFound
    headers = {**_HEADERS, "Content-Type": mimetypes.guess_type(file)[0] or "application/octet-stream"}
    if "gzip" in request.headers.get("Accept-Encoding", "") and file.suffix not in _ALREADY_COMPRESSED:
        body = await asyncio.to_thread(_compressed, file)
        return web.Response(body=body, headers=headers | {"Content-Encoding": "gzip"})
    return web.Response(body=await asyncio.to_thread(file.read_bytes), headers=headers)


def _builds() -> Path:
    return paths.cache_dir() / "builds"


def _find(toolkit: str, part: str, file: str) -> Path | None:
    root = _builds() / toolkit
    with suppress(OSError, ValueError):  # a name too long for the disk, or with a NUL in it
        for folder in root.glob(_PARTS[part]) if part in _PARTS and (root / _BUILT).exists() else ():
            found = (folder / file).resolve()
            if found.is_relative_to(folder.resolve()) and found.is_file():
                return found
    return None


@lru_cache(maxsize=1024)  # a page loads about a hundred files, 2 MB in all
def _compressed(file: Path) -> bytes:
    return gzip.compress(file.read_bytes(), compresslevel=6, mtime=0)
