"""Faults that cut off an install, a save, a copy or a fork. Each must leave the old state or the new."""

import itertools
import json
import os
import signal
import stat
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx
import psutil

from tests.faults import bulky_package, checks
from tests.faults.faults import Outcome

NOTEBOOK_BYTES = 5_000_000
COPY_BYTES = 40 * 2**20  # more than the sockets on its way can hold
FORK_FILES = 3000

_versions = itertools.count(1)


def _stop(stage, visitor, sandbox):
    stage.stop(visitor)
    stage.await_end(visitor)


def _kill_sandbox(stage, visitor, sandbox):
    """By a signal, since a call to Docker would come too late for a save."""
    sandbox.kill()
    stage.vacate(visitor, "exited", "setup_failed")
    stage.await_end(visitor)


def _kill_gateway(stage, visitor, sandbox):
    stage.fleet.kill("gateway")
    stage.fleet.start("gateway")


def cut_install(harm, stage, doing):
    """Of the recipe's requirements, which must then be installed; or of a cell's, which may be undone."""
    visitor, version = stage.lone_visitor(), next(_versions)
    folder = stage.folder(visitor)
    wheel, requirements = bulky_package.write_wheel(folder, version), folder / "requirements.txt"
    [site] = folder.parent.glob("state/environments/*/lib/*/site-packages")
    earlier = next((each.stem.partition("-")[2] for each in site.glob("bulky-*.dist-info")), None)
    if doing == "installing requirements":
        requirements.write_text(f"./{wheel.name}\n")
        _stop(stage, visitor, None)
        stage.start(visitor)
    else:
        visitor.kernel.send(f"%pip install --no-index ./{wheel.name}")

    aim = site / f"bulky/part{stage.random.randrange(bulky_package.MODULES // 2)}.py"
    _catch(lambda: aim.read_text().endswith(f" = {version}"), "pip to unpack")
    harm(stage, visitor, _sandbox_of_visitor(stage))
    was_finished = (site / f"bulky-{version}.dist-info/INSTALLER").exists()

    stage.start(visitor)
    stage.move_in(visitor)
    checks.package_is_whole(visitor.kernel, [version] if requirements.exists() else [version, earlier])
    warnings = stage.fleet.api("GET", f"/workspaces/{visitor.workspace}")["warnings"]
    assert not warnings, f"the next start warns: {warnings}"
    requirements.unlink(missing_ok=True)
    wheel.unlink()
    checks.all_is_well(stage)
    return Outcome("running" if was_finished else "installing")


def cut_save(harm, stage, doing):
    """A notebook is saved over and over. What is left is the last save that was answered, or the next."""
    visitor = stage.lone_visitor()
    http, file = visitor.kernel.jupyter.http, stage.folder(visitor) / "saved.ipynb"
    sandbox, answered = _sandbox_of_visitor(stage), []

    def keep_saving():
        with suppress(httpx.HTTPError):
            for number in itertools.count():
                model = {"type": "notebook", "content": _notebook(number)}
                http.put(f"api/contents/{file.name}", json=model).raise_for_status()
                answered.append(number)

    with ThreadPoolExecutor() as pool:
        saving = pool.submit(keep_saving)
        try:
            _catch(lambda: answered, "a first save")
            processes = sandbox.children(recursive=True)
            _catch(lambda: _has_open(processes, "/notebooks/", stat.S_IWUSR), "a save")
        finally:
            harm(stage, visitor, sandbox)  # which also ends the saving
        saving.result()
    checks.all_is_well(stage)
    checks.file_is_one_of(file, [_stored(_notebook(answered[-1] + later)) for later in (0, 1)])
    file.unlink()
    return Outcome(doing)


def _notebook(number):
    cell = {
        "id": "a",
        "cell_type": "raw",
        "metadata": {},
        "source": [f"{number:10}" * (NOTEBOOK_BYTES // 10)],
    }
    return {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}


def _stored(notebook):
    """As nbformat writes it."""
    return (json.dumps(notebook, indent=1, sort_keys=True) + "\n").encode()


def cut_copy(harm, stage, doing):
    """`podbay cp` over an existing file. With no `harm`, it is the client that is killed."""
    visitor, inward = stage.lone_visitor(), doing == "copying in"
    sandbox, old, new = _sandbox_of_visitor(stage), b"old", os.urandom(COPY_BYTES)
    with tempfile.TemporaryDirectory() as folder:
        here, there = Path(folder, "copied"), stage.folder(visitor) / "copied"
        source, target = (here, there) if inward else (there, here)
        visitor.kernel.jupyter.write(there.name, "")  # so that it is the sandbox's own
        source.write_bytes(new)
        target.write_bytes(old)
        paths = [here, f"{visitor.workspace}:{there.name}"]
        client = stage.fleet.client("cp", *(paths if inward else reversed(paths)))
        try:
            place = ("/notebooks/", stat.S_IWUSR) if inward else (f"/notebooks/{there.name}", stat.S_IRUSR)
            _catch(lambda: client.poll() is not None or _has_open(sandbox.children(True), *place), "the copy")
            client.send_signal(signal.SIGSTOP)  # or it would outrun a stop
            harm(stage, visitor, sandbox) if harm else client.kill()
            client.send_signal(signal.SIGCONT)
            said = client.communicate(timeout=checks.SETTLE_SECONDS)[0]
        finally:
            client.kill()
        assert "Traceback" not in said and (said or not harm), f"the client said {said!r}"
        checks.all_is_well(stage)
        checks.file_is_one_of(target, [old, new] if client.returncode else [new])
        checks.file_is_one_of(source, [new])
        there.unlink()
    return Outcome("copying" if client.returncode else "running")


def cut_fork(stage, doing):
    """The agent is killed while it copies a workspace. The next one must deliver all of it."""
    fleet, source = stage.fleet, stage.folder(stage.resident)
    stage.resident.kernel.run(
        f"import os; os.makedirs('many', exist_ok=True)\n"
        f"for n in range({FORK_FILES}): open(f'many/{{n}}', 'w').write(str(n))"
    )
    fork = fleet.api("POST", f"/workspaces/{stage.resident.workspace}/fork", {"start": False})["id"]
    copied = f"{fork}*/**/many/*"
    _catch(lambda: any(fleet.storage.glob(copied)), "the copy")
    fleet.kill("agent")
    was_finished = len(list(fleet.storage.glob(copied))) == FORK_FILES
    fleet.start("agent")
    checks.storage_tasks_are_done(fleet)
    checks.folders_are_alike(source, fleet.storage / fork / "notebooks")
    fleet.api("DELETE", f"/workspaces/{fork}")
    fleet.api("DELETE", f"/trash/{fork}")
    checks.storage_tasks_are_done(fleet)
    assert not list(fleet.storage.glob(f"*{fork}*")), "a purge left some of the fork"
    stage.resident.kernel.run("import shutil; shutil.rmtree('many')")
    checks.all_is_well(stage)
    return Outcome("running" if was_finished else doing)


def _sandbox_of_visitor(stage):
    """Its first process. A session that is starting has not told its sandbox's name yet."""
    [sandbox] = set(stage.fleet.containers()) - {stage.row(stage.resident).sandbox}
    return stage.fleet.first_process(sandbox)


def _has_open(processes, prefix, access):
    """Whether one of them has a file open below `prefix`. A link in /proc shows by its mode what for."""
    for process in processes:
        with suppress(OSError):
            for link in Path(f"/proc/{process.pid}/fd").iterdir():
                if os.readlink(link).startswith(prefix) and link.lstat().st_mode & access:
                    return True
    return False


def _catch(condition, what):
    """Wait for a moment that may last only milliseconds."""
    limit = time.monotonic() + checks.SETTLE_SECONDS
    while True:
        with suppress(OSError, psutil.Error):
            if condition():
                return
        assert time.monotonic() < limit, f"gave up waiting for {what}"
        time.sleep(0.002)


_HARMS = {"stop": _stop, "kill-sandbox": _kill_sandbox}
_WORK = {
    "installing requirements": cut_install,
    "installing from a cell": cut_install,
    "saving": cut_save,
    "copying in": cut_copy,
    "copying out": cut_copy,
}
INTERRUPTIONS = {
    **{(name, doing): partial(cut, harm) for doing, cut in _WORK.items() for name, harm in _HARMS.items()},
    ("kill-gateway", "copying in"): partial(cut_copy, _kill_gateway),
    ("kill-client", "copying in"): partial(cut_copy, None),
    ("kill-agent", "forking"): cut_fork,
}
