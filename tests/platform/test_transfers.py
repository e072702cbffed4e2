"""Hosts' uploads, as the web server's own application takes them."""

import asyncio
import json
import os

import pytest

from podbay.hostlink import transfers
from podbay.web import asgi
from workspaces import protocol
from workspaces.policy import policy
from workspaces.storage import downloads

BLOCK = {"type": "http.request", "body": b"x" * 2**20, "more_body": True}
END, CUT = {"type": "http.request"}, {"type": "http.disconnect"}


@pytest.fixture
def download(threaded_world, settings, tmp_path):
    """One that the world's first host has been told to pack."""
    settings.TRANSFER_DIR = tmp_path
    host, workspace = threaded_world.host(), threaded_world.workspace()
    threaded_world.settle()
    download = downloads.request(workspace, "notebooks", "files", actor=workspace.owner)
    host.sync()
    return download


def upload(token, download, messages):
    """Returns what the server answered. `messages` keeps those that it did not read."""
    scope = {
        "type": "http",
        "method": "PUT",
        "path": protocol.TRANSFER_PATH.format(id=download.id),
        "headers": [(b"authorization", f"Bearer {token}".encode())],
    }
    answer = {}

    async def receive():
        return messages.pop(0)

    async def send(message):
        answer.update(message)

    asyncio.run(asgi.application(scope, receive, send))
    return answer


def test_an_upload_is_stored_whole_or_not_at_all(threaded_world, download, tmp_path):
    token = threaded_world.hosts[0].token
    assert upload(token, download, [BLOCK, CUT]) == {} and not os.listdir(tmp_path)
    assert upload(token, download, [BLOCK, BLOCK, END])["status"] == 204
    assert [each.stat().st_size for each in tmp_path.iterdir()] == [2 * 2**20]


def test_an_upload_that_is_too_large_or_not_asked_for_is_not_read(
    threaded_world, download, tmp_path, monkeypatch
):
    monkeypatch.setattr(policy, "max_download_gib", 1.5 / 1024)
    for token, code, read in [
        ("unknown", "unknown_host", 0),
        (threaded_world.host("other").token, "not_found", 0),
        (threaded_world.hosts[0].token, "too_large", 2),
    ]:
        answer = upload(token, download, messages := [BLOCK] * 10)
        assert (json.loads(answer["body"])["code"], 10 - len(messages)) == (code, read)
    assert not os.listdir(tmp_path)


def test_what_a_crash_left_is_removed(download, tmp_path):
    for file in (download.archive, tmp_path / "left"):
        file.touch()
        os.utime(file, (0, 0))
    (tmp_path / "arriving").touch()
    transfers.remove_strays()
    assert {each.name for each in tmp_path.iterdir()} == {download.archive.name, "arriving"}
