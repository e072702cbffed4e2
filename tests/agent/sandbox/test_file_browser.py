"""Dot files, the folders beside the workspace's own, and exports."""

import base64
import json

import pytest

from tests.agent.harness import BUBBLEWRAP, running_host

PICTURE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.fixture
def mode():
    return BUBBLEWRAP


def names(jupyter, path):
    return sorted(entry["name"] for entry in jupyter.read(path))


def notebook():
    picture = {"image/png": base64.b64encode(PICTURE).decode()}
    outputs = [
        {"output_type": "display_data", "metadata": {}, "data": picture},
        {"output_type": "stream", "name": "stdout", "text": "\x1b[31mred\x1b[0m #1 $5 @you\n"},
    ]
    text = "# Größe\n$\\frac{a}{b}$, [up](#Top), @someone, ![](dot.png) ![](absent.png)\n\n$$\\nonsense{x}$$"
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": text},
        {
            "cell_type": "code",
            "metadata": {},
            "source": "import poptorch; print(6 * 7)",
            "execution_count": 1,
        },
    ]
    cells[1]["outputs"] = outputs
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})


def test_dot_files_and_the_other_folders_are_browsed_saved_and_downloaded(host):
    jupyter = host.start().jupyter
    for path in (".env", "@storage/.data", "@home/note"):
        jupyter.write(path, path)
        assert jupyter.read(path) == jupyter.http.get(f"files/{path}").text == path
    assert names(jupyter, "") == [".env", "@home", "@storage"] and "checkpoints" in names(jupyter, "@home")
    assert jupyter.run("!ln -s /storage shared; cat ~/note") == "@home/note"
    assert jupyter.http.get("files/shared/.data").text == "@storage/.data"

    jupyter.http.patch("api/contents/.env", json={"path": "@storage/moved"}).raise_for_status()
    assert jupyter.kernel("@storage/work.ipynb").run("!pwd; cat moved") == "/storage\n.env"
    assert jupyter.http.delete("api/contents/@storage").status_code == 403
    assert jupyter.http.get("files/@storage/%2e%2e/etc/passwd").status_code == 404


@pytest.mark.full
def test_data_sets_are_shown_and_read_only(folder):
    (folder / "lesson.ipynb").write_text(notebook())
    with running_host(BUBBLEWRAP, PODBAY_HOST_DATASETS_DIR=str(folder)) as host:
        jupyter = host.start().jupyter
        assert names(jupyter, "@datasets") == ["lesson.ipynb"]
        assert jupyter.http.get("api/contents/@datasets/lesson.ipynb/checkpoints").json() == []
        model = {"type": "file", "format": "text", "content": ""}
        assert "read-only" in jupyter.http.put("api/contents/@datasets/new", json=model).json()["message"]


def test_every_export_that_is_listed_works_and_a_pdf_is_among_them(host):
    session = host.start()
    jupyter = session.jupyter
    jupyter.write("work.ipynb", notebook())
    (session.files / "dot.png").write_bytes(PICTURE)
    answers = {
        name: jupyter.http.get(f"nbconvert/{name}/work.ipynb")
        for name in jupyter.http.get("api/nbconvert").json()
    }
    assert {name: answer.text[-500:] for name, answer in answers.items() if not answer.is_success} == {}
    assert answers["pdf"].content.startswith(b"%PDF") and len(answers) == 10
    assert "42" in jupyter.run("!jupyter nbconvert --execute --to markdown --stdout work.ipynb").split()
