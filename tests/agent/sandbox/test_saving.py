"""Whatever Jupyter writes replaces a file in one step."""

import base64
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.small_disk import fill, small_disk

THEME = "lab/api/settings/@jupyterlab/apputils-extension:themes"


def notebook_of(text):
    cell = {"id": "a", "cell_type": "raw", "source": text, "metadata": {}}
    content = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    return {"type": "notebook", "content": content}


def chunk(number, content):
    return {
        "type": "file",
        "format": "base64",
        "chunk": number,
        "content": base64.b64encode(content).decode(),
    }


def test_a_reader_finds_only_whole_versions_and_modes_and_links_are_kept(host):
    session = host.start()
    http, file, link = session.jupyter.http, session.files / "real.ipynb", "api/contents/link.ipynb"
    versions = [letter * 5_000_000 for letter in "ab"]
    http.put("api/contents/real.ipynb", json=notebook_of(versions[0])).raise_for_status()
    file.chmod(0o640)
    (session.files / "link.ipynb").symlink_to("real.ipynb")
    checkpoint = http.post(f"{link}/checkpoints").raise_for_status().json()["id"]

    def save_and_restore():
        for _ in range(3):
            http.put(link, json=notebook_of(versions[1])).raise_for_status()
            http.post(f"{link}/checkpoints/{checkpoint}").raise_for_status()

    with file.open() as opened_before, ThreadPoolExecutor() as pool:
        saving, sizes = pool.submit(save_and_restore), set()
        while not saving.done():
            sizes.add(file.stat().st_size)
        saving.result()
        http.put(link, json=notebook_of("last")).raise_for_status()
        assert json.load(opened_before)["cells"][0]["source"] == versions[:1]
    assert len(sizes) == 1 and sizes.pop() > 5_000_000 and "last" in file.read_text()
    assert (session.files / "link.ipynb").is_symlink() and file.stat().st_mode & 0o777 == 0o640
    assert (session.files / ".ipynb_checkpoints/link-checkpoint.ipynb").stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(session.files)) == [".ipynb_checkpoints", "link.ipynb", "real.ipynb"]

    file.chmod(0o440)
    assert http.put(link, json=notebook_of("refused")).status_code == 403 and "last" in file.read_text()

    session.jupyter.write("data", "old")
    for number, status, content in [(1, 200, "old"), (3, 409, "old"), (1, 200, "old"), (-1, 200, "1-1")]:
        assert http.put("api/contents/data", json=chunk(number, b"%d" % number)).status_code == status
        assert (session.files / "data").read_text() == content
    http.put("api/contents/data", json=chunk(1, b"cut off")).raise_for_status()
    http.put("api/contents/folder", json={"type": "directory"}).raise_for_status()
    http.post("api/contents/folder", json={"copy_from": "data"}).raise_for_status()
    copy = http.post("api/contents", json={"copy_from": "folder"}).raise_for_status().json()["path"]
    session.stop()
    assert (session.files / "data").read_text() == (session.files / copy / "data").read_text() == "1-1"
    assert not list(session.files.rglob(".podbay-*"))


@pytest.mark.full
def test_on_a_full_disk_a_save_is_refused_and_the_file_is_as_it_was(host, folder):
    session = host.start()
    http, text = session.jupyter.http, "new" * 9000
    session.jupyter.write("100%25", "old")
    http.put(THEME, json={"raw": '{"theme": "old"}'}).raise_for_status()
    [settings] = session.files.parent.rglob("themes.jupyterlab-settings")
    with small_disk(folder, mib=4):
        folder.chmod(0o777)
        for file in (session.files / "100%", settings):
            shutil.move(file, folder / file.name).chmod(0o666)
            file.symlink_to(folder / file.name)
        fill(folder)
        answers = [
            http.put("api/contents/100%25", json={"type": "file", "format": "text", "content": text}),
            http.put("api/contents/100%25", json=chunk(1, text.encode())),
            http.put(THEME, json={"raw": json.dumps({"theme": text})}),
        ]
        assert [answer.status_code for answer in answers] == [507] * 3
        assert "The disk is full, so 100% is as it was" in answers[0].json()["message"]
        assert ((folder / "100%").read_text(), settings.read_text()) == ("old", '{"theme": "old"}')
