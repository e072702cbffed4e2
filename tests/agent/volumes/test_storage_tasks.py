"""Removing a workspace's files, and moving them between pools."""

import os
from uuid import uuid4

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import PLAIN, running_host
from workspaces.protocol import StorageTaskOrder


@pytest.mark.full
def test_a_workspace_moves_whole_and_only_when_verified(host, folder):
    (outside := folder / "outside").write_text("not the workspace's")
    session = host.start()
    odd_things = f"ln -s {outside} link; ln -s {folder} folder-link; mkfifo pipe; touch $'caf\\xe9'"
    session.jupyter.terminal().run(f"echo mine > file; ln file twin; mkdir -m 500 empty; {odd_things}")
    session.stop()
    id, move = session.workspace_id, uuid4()
    exported = host.run_storage_task("export", id, move_id=move)
    assert exported.problem == ""
    [(path, stream)] = host.plane.transfers.items()
    assert b"not the workspace's" not in stream

    with running_host(PLAIN) as target:
        assert target.facts.storage_pool != host.facts.storage_pool
        for damaged in (None, stream[: len(stream) // 2], stream.replace(b"mine\n", b"mind\n")):
            target.plane.transfers[path] = damaged
            assert target.run_storage_task("import", id, move_id=move, digest=exported.digest).problem
            assert os.listdir(target.storage) == ["pool-id"]
        target.plane.transfers[path] = stream
        for _ in range(2):
            assert (
                target.run_storage_task("import", id, move_id=move, digest=exported.digest).digest
                == exported.digest
            )
        moved = target.start(workspace_id=id)
        assert (
            moved.jupyter.terminal().run("echo more >> twin; cat file; readlink link")
            == f"mine\nmore\n{outside}"
        )

    for _ in range(2):
        assert host.run_storage_task("purge", id).problem == ""
    assert not session.files.parent.exists() and outside.exists()


@pytest.mark.parametrize("mode", [PLAIN])
def test_a_move_takes_neither_a_missing_folder_nor_the_original_for_a_copy(host):
    id, move = uuid4(), uuid4()
    assert "may not be mounted" in host.run_storage_task("export", id, move_id=move).problem
    (host.storage / str(id) / "notebooks").mkdir(parents=True)
    digest = host.run_storage_task("export", id, move_id=move).digest
    assert "one folder" in host.run_storage_task("import", id, move_id=move, digest=digest).problem
    host.run_storage_task("purge", id)
    assert not list(host.storage.glob(f"{id}*"))


@pytest.mark.parametrize("mode", ["plain-user"])
def test_a_purge_waits_for_the_session_and_copes_with_what_it_left(host):
    session = host.start()
    deep = "import os\nfor _ in range(1500): os.mkdir('deeper'); os.chdir('deeper')\nos.chdir('/')"
    session.jupyter.run(f"!mkdir -p locked/in; chmod 0 locked\n{deep}")
    order = StorageTaskOrder(id=uuid4(), kind="purge", workspace_id=session.workspace_id, project_id=uuid4())
    host.plane.storage_tasks[order.id] = order
    syncs = host.plane.syncs
    eventually(lambda: host.plane.syncs > syncs + 3, "a few passes")
    assert (session.files / "deeper").exists()
    session.stop()
    assert eventually(lambda: host.plane.report.storage_tasks, "the purge")[0].problem == ""
    assert not session.files.parent.exists()
