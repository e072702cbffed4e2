import itertools
import json
import os
from pathlib import Path

import pytest

from podbay_toolkit import control
from podbay_toolkit.setup.fill import fill
from podbay_toolkit.setup.steps import Progress


def test_a_fill_that_is_killed_at_any_rename_is_finished_by_the_next(tmp_path, monkeypatch):
    for name in ("source/a", "source/b", "source/c"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "file").write_text(name)
    session = {"source": {"kind": "files", "location": str(tmp_path / "source"), "name": "it"}}

    for fatal_rename in itertools.count():
        paths = {name: tmp_path / str(fatal_rename) / name for name in ("notebooks", "state", "run")}
        for folder in paths.values():
            folder.mkdir(parents=True)
        (tmp_path / "sandbox.json").write_text(json.dumps({"paths": paths}, default=str))
        monkeypatch.setenv("PODBAY_CONTROL", str(tmp_path))
        control.sandbox.cache_clear()
        finished = fill_in_a_child(session, fatal_rename)

        progress = Progress()
        progress.warn = pytest.fail
        fill(session, progress)
        assert sorted(os.listdir(paths["notebooks"])) == ["a", "b", "c"]
        assert [path.read_text() for path in sorted(paths["notebooks"].glob("*/file"))] == [
            f"source/{name}" for name in "abc"
        ]
        if finished:
            break
    assert fatal_rename == 5  # the gathered folder, the mark, and three entries


def fill_in_a_child(session, fatal_rename):
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] == 0
    count = itertools.count()

    def rename(source, target):
        if next(count) == fatal_rename:
            os._exit(1)
        os.rename(source, target)

    Path.rename = Path.replace = rename
    try:
        fill(session, Progress())
    finally:
        os._exit(0)
