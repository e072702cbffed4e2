"""A workspace's files with no session: its folders, previews and downloads."""

import posixpath
from base64 import b64encode
from collections.abc import Callable
from typing import Any
from urllib.parse import quote
from uuid import UUID

import charset_normalizer
from django.core.paginator import Paginator
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from podbay.console import notebooks
from podbay.console.pages import Request, live_page, signed_in
from podbay.console.tables import Table, chosen_search, chosen_sort
from podbay.console.workspaces import find_workspace, heading_of
from podbay.streams import archives, files
from workspaces.errors import NotFound, Refusal
from workspaces.protocol import ListedFile, Listing

MIB = 2**20
FILES_A_PAGE = 200

_PICTURES = {
    **{f".{name}": f"image/{name}" for name in ("png", "jpeg", "gif", "webp")},
    ".jpg": "image/jpeg",
    ".svg": "image/svg+xml",
}
_MOST_SHOWN = {".ipynb": 20 * MIB, **dict.fromkeys(_PICTURES, 8 * MIB)}  # and of any other file, 1 MiB
_COLUMNS: dict[str, Callable[[ListedFile], Any]] = {
    "name": lambda file: (file.type != "folder", file.name.casefold()),
    "size": lambda file: file.size_bytes,
    "modified": lambda file: file.modified_at,
}


@signed_in
@require_safe
def browse(request: Request, id: UUID, path: str = "") -> HttpResponseBase:
    """List a folder, or show a file."""
    workspace, names = find_workspace(request, id), [name for name in path.split("/") if name]
    top, path, suffix = reverse("files", args=[id]), "/".join(names), posixpath.splitext(path)[1].lower()
    raw = f"{reverse('workspace', args=[id])}raw/"
    context: dict[str, Any] = {
        **heading_of(request, workspace),
        "name": names[-1] if names else "",
        "folders": [(name, top + quote("/".join(names[: n + 1]))) for n, name in enumerate(names[:-1])],
        "here": top + quote(path),
        "download_url": raw + quote(path),
    }
    try:
        found = files.fetch(workspace, path, request.user, _MOST_SHOWN.get(suffix, MIB))
        if found is None:
            return archives.ask_again()
        if isinstance(found, Listing):
            context |= _folder(request, found, context["here"])
            return live_page(request, "console/files.html", "console/parts/folder.html", context)
        with found:
            context |= _preview(found.read(), suffix, raw + quote(posixpath.dirname(path)))
    except files.TooLarge as refusal:
        context["no_preview"] = f"{refusal.detail} That is too large to show here."
    except NotFound:
        raise
    except Refusal as refusal:
        context["no_preview" if refusal.code == "invalid_notebook" else "problem"] = str(refusal)
    return render(request, "console/files.html", context)


@signed_in
@require_safe
def download(request: Request, id: UUID, path: str) -> HttpResponseBase:
    """Send one file."""
    found = files.fetch(find_workspace(request, id), path, request.user)
    if found is None:
        return archives.ask_again()
    if isinstance(found, Listing):
        return redirect(reverse("files", args=[id]) + quote(path))
    return files.as_attachment(found, path)


def _folder(request: Request, listing: Listing, address: str) -> dict[str, Any]:
    search, sort = chosen_search(request), chosen_sort(request, _COLUMNS, "name")
    matching = [file for file in listing.items if search.casefold() in file.name.casefold()]
    matching.sort(key=_COLUMNS[sort.removeprefix("-")], reverse=sort.startswith("-"))
    page = Paginator(matching, FILES_A_PAGE).get_page(request.GET.get("page"))
    return {
        "table": Table(page, search, sort),
        "rows": [(file, f"{address.rstrip('/')}/{quote(file.name)}") for file in page],
        "not_listed": listing.count - len(listing.items),
    }


def _preview(content: bytes, suffix: str, files_url: str) -> dict[str, Any]:
    if suffix == ".ipynb":
        return {"parts": notebooks.render_notebook(content, files_url)}
    if suffix in _PICTURES:
        return {
            "parts": [
                notebooks.Part("prose", notebooks.picture(_PICTURES[suffix], b64encode(content).decode()))
            ]
        }
    if (decoded := charset_normalizer.from_bytes(content).best()) is None:
        return {"no_preview": "This file is not text, so it cannot be shown here."}
    if suffix == ".md":
        return {"parts": [notebooks.Part("prose", notebooks.render_markdown(str(decoded), files_url))]}
    return {"text": str(decoded)}
