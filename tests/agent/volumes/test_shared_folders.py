"""A project's storage and executables, and the operator's read-only folders."""

import subprocess
from uuid import uuid4

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import BUBBLEWRAP, running_host
from tests.support.needs import need
from workspaces.protocol import Command, Phase

COMPILE = """
import os, poptorch, torch
model = poptorch.inferenceModel(torch.nn.Linear(2, 2))
model.compile(torch.ones(1, 2))
cache = os.environ["POPTORCH_CACHE_DIR"]
print([(entry.is_symlink(), entry.stat().st_mtime_ns) for entry in os.scandir(cache)])
"""


@pytest.mark.full
@pytest.mark.parametrize("mode", ["docker", BUBBLEWRAP])
def test_a_start_waits_for_the_data_sets_and_a_project_shares_storage_and_executables(mode, folder):
    datasets, precompiled = folder / "datasets", folder / "precompiled"
    datasets.mkdir()
    precompiled.mkdir()
    settings = {"PODBAY_HOST_DATASETS_DIR": str(datasets), "PODBAY_HOST_EXECUTABLES_DIR": str(precompiled)}
    with running_host(mode, PODBAY_HOST_WARM_SANDBOXES="1", **settings) as host:
        project = uuid4()
        first = host.order(project_id=project, secrets={"TOKEN": "a b'c"})
        eventually(lambda: "Waiting for them" in first.log, "the start to wait")
        assert first.report.phase is Phase.PREPARING and not host.sandboxes()
        (datasets / "mnist").write_text("digits\n")
        for path in (datasets, datasets / "mnist", precompiled):
            path.chmod(0o777)
        script = 'cat $PUBLIC_DATASETS_DIR/mnist; touch /datasets/mnist 2>&1; echo "$TOKEN" > /storage/note'
        data, refusal = first.ready().jupyter.terminal().run(script).splitlines()
        assert data == "digits" and "Read-only" in refusal
        compiled = first.jupyter.run(COMPILE)
        first.until(lambda report: report.usage.project and report.usage.project.has_files)

        eventually(lambda: host.facts.warm_sandboxes, "the pool")
        second = host.start(project_id=project)
        assert "warm" in second.log and second.jupyter.run(COMPILE) == compiled
        assert second.jupyter.terminal().run("cat /storage/note /datasets/mnist") == "a b'c\ndigits"

        [executable] = (host.storage / f"project-{project}/executables").iterdir()
        executable.rename(precompiled / executable.name)
        stranger = host.start()
        assert stranger.jupyter.terminal().run("ls /storage; echo $TOKEN.") == "."
        assert stranger.jupyter.run(COMPILE) == compiled.replace("False", "True")


@pytest.mark.full
@pytest.mark.parametrize("mode", ["docker", BUBBLEWRAP])
def test_a_file_system_that_is_mounted_below_the_data_sets_is_read_only_too(mode, folder):
    (below := folder / "image net").mkdir()
    mounted = (
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m,mode=777", "tmpfs", below]).returncode == 0
    )
    need("a small volume", mounted, "run the tests as a root that may mount")
    try:
        (below / "labels").touch()
        with running_host(mode, PODBAY_HOST_DATASETS_DIR=str(folder)) as host:
            job = host.order(command=Command(command=["rm", "-f", "/datasets/image net/labels"])).ready()
            assert job.gone().exit_code == 1 and "Read-only" in job.log
    finally:
        subprocess.run(["umount", "--lazy", below], check=True)
