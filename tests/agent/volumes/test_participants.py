"""What a participant's sandbox can write, and the tasks that groups need of a host."""

from contextlib import closing
from uuid import uuid4

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP, PLAIN, Host
from workspaces.protocol import Home

SHARED = "$PODBAY_STORAGE $POPTORCH_CACHE_DIR /opt/podbay/environment-cache"


@pytest.mark.parametrize("mode", ["docker", pytest.param(BUBBLEWRAP, marks=pytest.mark.full)])
def test_a_participant_reads_storage_and_writes_nothing_that_others_read_whether_warm_or_cold(mode):
    with closing(Host(mode)) as host:
        host.start_agent()
        project = uuid4()
        teacher = host.start(project_id=project).jupyter.terminal()
        teacher.run(f"for folder in {SHARED}; do echo data > $folder/teachers; done")
        cold = host.start(project_id=project, of_participant=True)

        host.plane.warm_sandboxes = 1  # as before a reservation
        [waiting] = eventually(lambda: host.facts.warm_sandboxes, lambda: host.log, seconds=180)
        warm = host.start(project_id=project, of_participant=True)
        assert warm.endpoint.sandbox == waiting
        for session in (cold, warm):
            terminal = session.jupyter.terminal()
            assert terminal.run("cat /storage/teachers") == "data"
            assert "Read-only" in terminal.run("touch /storage/theirs")
            assert terminal.run("touch $POPTORCH_CACHE_DIR/theirs && ls $POPTORCH_CACHE_DIR") == "theirs"
            assert "teachers" not in terminal.run("cd /opt/podbay/environment-cache && ls && touch theirs")
        assert teacher.run(f"find {SHARED} -type f -printf '%f '").split() == ["teachers"] * 3


@pytest.mark.parametrize("mode", [PLAIN])
def test_one_persons_home_and_a_projects_folder_are_removed_and_nothing_else(host):
    first = host.start()
    first.stop()
    second = host.start(workspace_id=first.workspace_id, home=Home(user=2, common_goes_to=1))
    second.stop()
    project = host.storage / f"project-{first.workspace_id}"
    assert first.home.is_dir() and project.is_dir()
    for kind, more in (
        ("remove_home", {"home": Home(user=1)}),
        ("purge_project", {"project_id": first.workspace_id}),
    ):
        assert not host.run_storage_task(kind, first.workspace_id, **more).problem
    assert [each.exists() for each in (first.home, project, second.home, first.files)] == [
        False,
        False,
        True,
        True,
    ]
