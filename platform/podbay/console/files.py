"""A workspace's files and a worker's outputs, with no session: folders, previews and downloads."""

import posixpath
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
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
from podbay.console.jobs import find_worker
from podbay.console.pages import Request, live_page, signed_in
from podbay.console.tables import Table, chosen_search, chosen_sort
from podbay.console.workspaces import find_workspace, heading_of
from podbay.streams import archives, files
from workspaces.errors import NotFound, Refusal
from workspaces.models import Volume, Worker, Workspace
from workspaces.protocol import Folder, ListedFile, Listing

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


@dataclass(frozen=True)
class Tree:
    """A folder of a volume, and the addresses below which its files are shown and sent."""

    volume: Volume
    folder: Folder
    shown_at: str
    sent_at: str


def _of_workspace(workspace: Workspace) -> Tree:
    page = reverse("workspace", args=[workspace.id])
    return Tree(workspace, "notebooks", f"{page}files/", f"{page}raw/")


def _of_worker(worker: Worker) -> Tree:
    page = f"{reverse('job', args=[worker.job_id])}workers/{worker.number}/"
    return Tree(worker.volume, "outputs", f"{page}browse/", f"{page}raw/")


@signed_in
@require_safe
def browse(request: Request, id: UUID, path: str = "") -> HttpResponseBase:
    """List a folder of a workspace, or show a file."""
    workspace = find_workspace(request, id)
    return _show(request, _of_workspace(workspace), path, heading_of(request, workspace))


@signed_in
@require_safe
def browse_outputs(request: Request, id: UUID, n: int, path: str = "") -> HttpResponseBase:
    """List a folder of a worker's outputs, or show a file."""
    worker = find_worker(request, id, n)
    return _show(request, _of_worker(worker), path, {"worker": worker})


@signed_in
@require_safe
def download(request: Request, id: UUID, path: str) -> HttpResponseBase:
    return _send(request, _of_workspace(find_workspace(request, id)), path)


@signed_in
@require_safe
def download_output(request: Request, id: UUID, n: int, path: str) -> HttpResponseBase:
    return _send(request, _of_worker(find_worker(request, id, n)), path)


def _show(request: Request, tree: Tree, path: str, heading: dict[str, Any]) -> HttpResponseBase:
    names, top, raw = [name for name in path.split("/") if name], tree.shown_at, tree.sent_at
    path, suffix = "/".join(names), posixpath.splitext(path)[1].lower()
    context: dict[str, Any] = {
        **heading,
        "tree": tree,
        "name": names[-1] if names else "",
        "folders": [(name, top + quote("/".join(names[: n + 1]))) for n, name in enumerate(names[:-1])],
        "here": top + quote(path),
        "download_url": raw + quote(path),
    }
    try:
        found = files.fetch(tree.volume, tree.folder, path, request.user, _MOST_SHOWN.get(suffix, MIB))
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


def _send(request: Request, tree: Tree, path: str) -> HttpResponseBase:
    found = files.answer(tree.volume, tree.folder, path, request.user)
    return redirect(tree.shown_at + quote(path)) if isinstance(found, Listing) else found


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
