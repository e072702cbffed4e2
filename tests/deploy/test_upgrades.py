"""What each release stored opens whole. Its files are never made again: they are what operators hold."""

import io
import json
import tarfile
from pathlib import Path

import pytest

from tests.agent.harness import require
from tests.deploy import commands
from tests.support.installation import Client, running_podbay

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
LOOK = (
    "tool; cat work.txt /storage/shared ~/checkpoints/c ~/datasets/d ~/.vimrc ~/.git-credentials 2>/dev/null"
)
SHARED_BY_ALL = ["tool", "work", "team", "epoch", "rows"]


def unpack_data_folder(release, data):
    with tarfile.open(release / "data.tar.gz") as tar:
        tar.extractall(data.parent, numeric_owner=True, filter="fully_trusted")


def restore_backup(release, data):
    commands.podbay("restore", release / "backup.tar.gz", data_dir=data)


def look(person, workspace):
    """What a session of theirs finds, and what it warns of."""
    found = person.start(workspace).terminal().run(f"{LOOK}; echo $TOKEN").split()
    warnings = " ".join(person("GET", f"/workspaces/{workspace['id']}")["warnings"])
    person.stop(workspace)
    return found, warnings


@pytest.mark.parametrize("put_back", [unpack_data_folder, restore_backup])
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_users_projects_secrets_files_packages_and_homes_are_whole(release, put_back):
    require("docker-root")  # the files belong to the sandboxes' own user
    with running_podbay(
        "docker", before=lambda podbay: put_back(release, podbay.data), PODBAY_TRASH_DAYS="3650"
    ) as podbay:
        tokens = json.loads((release / "tokens.json").read_text())
        owner, editor = (Client(podbay.url, tokens[name]) for name in ("owner", "editor"))
        workspaces = {each["name"]: each for each in owner("GET", "/workspaces")["items"]}
        assert [each["name"] for each in editor("GET", "/workspaces")["items"]] == ["Shared"]

        assert look(editor, workspaces["Shared"])[0] == [*SHARED_BY_ALL, "hunter2"]
        found, warnings = look(owner, workspaces["Shared"])
        assert found == [*SHARED_BY_ALL, "dotfile", "hunter2"] and "~/.git-credentials" in warnings
        [set_aside] = podbay.data.glob("host/storage/*/set-aside/.git-credentials")

        found, warnings = look(owner, workspaces["Alone"])
        assert found == [*SHARED_BY_ALL, "dotfile", set_aside.read_text().strip()]
        assert "set aside" not in warnings

        [deleted], [job] = owner("GET", "/trash")["items"], owner("GET", "/jobs")["items"]
        owner("POST", f"/trash/{deleted['id']}/restore")
        assert downloaded(owner, f"/workspaces/{deleted['id']}/archive", "work.txt") == b"work\n"
        assert "logged" in owner("GET", f"/jobs/{job['id']}/workers/0/logs")
        assert downloaded(owner, f"/jobs/{job['id']}/workers/0/outputs", "result") == b"result\n"


def downloaded(person, path, name):
    with tarfile.open(fileobj=io.BytesIO(person.http.get(path).raise_for_status().content)) as tar:
        [member] = [each for each in tar if each.name.endswith(f"/{name}")]
        return tar.extractfile(member).read()
