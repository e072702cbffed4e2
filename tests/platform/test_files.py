"""A workspace's files with no session, and notebooks rendered in the console."""

import json
import os
import re

import pytest

from podbay.console.notebooks import render_notebook
from tests.support.classroom import serve_files
from workspaces.models import Download, Event

HOSTILE = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    '<a href="java&#9;script:alert(1)">a</a>',
    '<a href=" DATA:text/html,alert(1)">a</a>',
    "<svg onload=alert(1)></svg>",
    '<iframe srcdoc="alert(1)"></iframe><form action="/alert(1)"><button>Go</button></form>',
    '<div hx-post="/alert(1)" hx-trigger="load" id="live" class="button" style="position:fixed">a</div>',
    '<img src="/alert(1)"><img src="https://example.org/alert(1)"><img src="../../alert(1)">',
    '<meta http-equiv="refresh" content="0;url=/alert(1)"><base href="/alert(1)"><style>alert(1)</style>',
]


def notebook(*cells):
    return json.dumps({"cells": list(cells), "nbformat": 4}).encode()


def code(source, *outputs):
    return {"cell_type": "code", "source": source, "execution_count": 1, "outputs": list(outputs)}


def shown(*cells):
    return "".join(part.html for part in render_notebook(notebook(*cells), "/workspaces/w/raw/week"))


@pytest.fixture
def workspace(world, course, monkeypatch, tmp_path):
    serve_files(monkeypatch, tmp_path)
    made = world.workspace(course.ada, project="Course")
    world.settle()
    return made


@pytest.mark.parametrize("markup", HOSTILE)
def test_nothing_in_a_notebook_runs_or_fetches(markup):
    html = shown(
        {"cell_type": "markdown", "source": f"<div>{markup}</div>"},
        code("", {"data": {"text/html": [markup]}}),
    )
    assert not re.search("alert|<(script|svg|iframe|form|style|meta|base)| (id|class|style)=", html)
    assert markup not in shown(code(markup, {"text": markup}, {"data": {"image/png": f'">{markup}'}}))


def test_a_notebook_shows_its_prose_tables_pictures_and_errors():
    prose = {
        "cell_type": "markdown",
        "source": ["# Größe\n", "![](<../a b.png>) ![](attachment:c.png) [next](two.ipynb)"],
        "attachments": {"c.png": {"image/png": "QUJD"}},
    }
    outputs = [
        {"text": ["10%\r", "100%\n"]},
        {"data": {"text/html": "<style>x</style><table><tr><td>7</td></tr></table>", "text/plain": "plain"}},
        {"data": {"text/html": "<script>draw()</script>", "text/plain": "A widget"}},
        {"traceback": ["\x1b[31mKeyError\x1b[0m: 'a'"]},
    ]
    html = shown(prose, code("import os", *outputs))
    for part in (
        "<h1>Größe",
        "/workspaces/w/raw/a%20b.png",
        "base64,QUJD",
        'href="two.ipynb"',
        "<td>7</td>",
        "A widget",
    ):
        assert part in html
    assert "<pre>100%" in html and "<pre>KeyError: " in html and "plain" not in html


def test_a_teacher_lists_reads_and_downloads_and_no_link_is_followed(world, course, workspace, tmp_path):
    (tmp_path / "week 1").mkdir()
    (tmp_path / "week 1/größe?.html").write_text("<script>alert(1)</script>")
    (tmp_path / "out").symlink_to("/etc")
    os.mkfifo(tmp_path / "pipe")
    api, path = world.api(course.teacher), f"/workspaces/{workspace.id}/files"
    for top in (path, f"{path}/"):
        listed = api("GET", top)["items"]
        assert [(each["name"], each["type"]) for each in listed] == [
            ("week 1", "folder"),
            ("out", "other"),
            ("pipe", "other"),
        ]
    file = api("GET", f"{path}/week%201/gr%C3%B6%C3%9Fe%3F.html")
    assert (file["Content-Type"], file["Content-Length"]) == ("application/octet-stream", "25")
    assert (
        file["Content-Disposition"].startswith("attachment") and "sandbox" in file["Content-Security-Policy"]
    )
    for outside in (
        "out/passwd",
        "out",
        "pipe",
        "../homes",
        "%2E%2E/homes",
        "/etc/passwd",
        "absent",
        "x" * 300,
    ):
        api("GET", f"{path}/{outside}", expect=404)
    assert not Download.objects.exists()
    assert Event.objects.filter(kind="workspace.file_read", data__path="week 1/größe?.html").exists()


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.ipynb", b"\xef\xbb\xbf" + notebook(code("6 * 7", {"text": "forty-two"})), "forty-two"),
        ("a.ipynb", b"<<<<<<< HEAD", "cannot be shown. Invalid JSON"),
        ("a.ipynb", b'{"worksheets": []}', "not in notebook format 4"),
        ("a.md", b"# Title", "<h1>Title"),
        ("a.svg", b"<svg/>", '<img src="data:image/svg+xml'),
        ("a.py", "print('<größe>')  # auf Deutsch".encode("utf-16"), "&lt;größe&gt;"),
        ("a.txt", b"", "The file is empty"),
        ("a.bin", bytes(range(256)) * 4, "is not text"),
        ("a.log", b"x" * (2**20 + 1), "too large to show"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_shown_or_its_page_says_why_not(world, course, workspace, tmp_path, name, content, says):
    (tmp_path / name).write_bytes(content)
    page = world.console(course.auditor).get(f"/workspaces/{workspace.id}/files/{name}").text
    assert says in page and f"/raw/{name}" in page
