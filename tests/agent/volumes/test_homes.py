"""A home folder for each person and workspace, with the workspace's checkpoints and data sets inside."""

import os
from contextlib import suppress
from uuid import uuid4

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP, PLAIN, running_host
from workspaces.agent.volumes import homes
from workspaces.agent.volumes.folders import WorkspaceFolder
from workspaces.protocol import WORKING_FOLDERS, Home

OWNER, EDITOR = 1, 2
LOOK = "cat ~/.git-credentials ~/checkpoints/c ~/datasets/d 2>/dev/null"


def run_as(host, user, workspace_id, command):
    session = host.start(workspace_id=workspace_id, home=Home(user=user, common_goes_to=OWNER))
    printed = session.jupyter.terminal().run(command)
    session.stop()
    return printed.split()


@pytest.mark.parametrize(
    "mode", ["docker", *(pytest.param(each, marks=pytest.mark.full) for each in (BUBBLEWRAP, PLAIN))]
)
def test_each_person_has_their_own_home_and_all_have_the_checkpoints(host):
    id, fork = uuid4(), uuid4()
    run_as(
        host, EDITOR, id, "echo token > ~/.git-credentials; echo c > ~/checkpoints/c; echo d > ~/datasets/d"
    )
    assert run_as(host, OWNER, id, f"{LOOK}; echo mine > ~/.git-credentials") == ["c", "d"]
    assert run_as(host, EDITOR, id, LOOK) == ["token", "c", "d"]

    order = {"source_id": id, "folders": WORKING_FOLDERS, "home": Home(user=OWNER, common_goes_to=OWNER)}
    assert host.run_storage_task("copy", fork, **order).problem == ""
    assert os.listdir(host.storage / str(fork) / "homes") == [str(OWNER)]
    assert run_as(host, OWNER, fork, LOOK) == ["mine", "c", "d"]


@pytest.mark.full
@pytest.mark.parametrize("mode", ["docker", BUBBLEWRAP])
def test_a_warm_sandbox_gets_the_same_folders_and_no_way_to_other_homes(mode):
    with running_host(mode, PODBAY_HOST_WARM_SANDBOXES="1") as host:
        id = uuid4()
        run_as(host, EDITOR, id, "echo token > ~/.git-credentials; echo c > ~/checkpoints/c")
        eventually(lambda: host.facts.warm_sandboxes, "the pool")
        session = host.start(workspace_id=id, home=Home(user=OWNER))
        search = "find / -name .git-credentials -not -path '/proc/*' 2>/dev/null"
        assert "warm" in session.log
        assert session.jupyter.terminal().run(f"{LOOK}; {search}; echo d > ~/datasets/d") == "c"
        assert (host.storage / str(id) / "datasets/d").read_text() == "d\n"


def test_a_start_that_names_nobodys_home_is_placed_again(host):
    assert host.order(home=Home()).gone().place_again


def test_everyone_is_warned_of_credentials_that_were_set_aside_until_the_owner_has_been(host):
    (home := host.storage / str(id := uuid4()) / "home").mkdir(parents=True)
    (home / ".git-credentials").write_text("token")
    warned = []
    for user in (EDITOR, OWNER, OWNER):
        session = host.start(
            workspace_id=id, home=Home(user=user, common_goes_to=OWNER, common_was_shared=True)
        )
        warned.append("~/.git-credentials" in str(session.stop().warnings))
    assert warned == [True, True, False]


@pytest.fixture
def common(tmp_path):
    """A workspace as release 0.1.0 left it."""
    for name in (
        ".git-credentials",
        ".cache/huggingface/token",
        ".cache/huggingface/hub/model",
        "checkpoints/c",
    ):
        (file := tmp_path / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(name)
    return WorkspaceFolder(tmp_path, EDITOR)


def files_in(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())


def test_a_home_that_only_its_owner_used_stays_whole(common):
    homes.make_common_home_personal(common, Home(user=OWNER, common_goes_to=OWNER))
    assert files_in(common.root) == [
        "checkpoints/c",
        "homes/1/.cache/huggingface/hub/model",
        "homes/1/.cache/huggingface/token",
        "homes/1/.git-credentials",
    ]
    assert homes.set_aside_notice(common) == ""


@pytest.mark.parametrize("cut_at", range(5))
def test_a_shared_home_goes_to_the_owner_without_its_credentials_wherever_that_is_cut_off(
    common, monkeypatch, cut_at
):
    as_editor = Home(user=EDITOR, common_goes_to=OWNER, common_was_shared=True)
    renames, rename = iter(range(cut_at)), os.rename

    def rename_until_cut(source, target):
        next(renames)
        rename(source, target)

    with monkeypatch.context() as patch, suppress(StopIteration):
        patch.setattr(os, "rename", rename_until_cut)
        homes.make_common_home_personal(common, as_editor)
    homes.make_common_home_personal(common, as_editor)

    assert "~/.git-credentials, ~/.cache/huggingface/token" in homes.set_aside_notice(common)
    homes.dismiss_notice(common)
    assert homes.set_aside_notice(common) == ""
    assert files_in(common.root) == [
        "checkpoints/c",
        "homes/1/.cache/huggingface/hub/model",
        "set-aside/.cache/huggingface/token",
        "set-aside/.git-credentials",
    ]


def test_no_link_in_a_home_leads_the_agent_outside(common, tmp_path_factory):
    (outside := tmp_path_factory.mktemp("outside")).joinpath("gh").write_text("not the workspace's")
    for name in (".config", "datasets"):
        (common.root / "home" / name).symlink_to(outside)
    homes.make_common_home_personal(common, Home(user=OWNER, common_goes_to=OWNER, common_was_shared=True))
    owners = WorkspaceFolder(common.root, OWNER)
    homes.attach_shared_folders(owners, (os.geteuid(), os.getegid()), as_links=False)
    assert os.listdir(outside) == ["gh"] and (owners.home / "datasets").readlink() == outside
    assert homes.mounted_in_home(owners) == [common.root / "checkpoints"]
