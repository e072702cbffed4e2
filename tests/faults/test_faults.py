"""Any part may die at any moment. The quick tier takes a sample, and the full one the whole matrix."""

import zipfile
from contextlib import ExitStack
from random import Random

import pytest

from tests.faults import bulky_package, checks
from tests.faults.faults import DEADLINES, IN_ANY_STATE, PAIRS
from tests.faults.fleet import running_fleet
from tests.faults.interruptions import INTERRUPTIONS
from tests.faults.soak import inflict, plan
from tests.faults.stage import STATES, Stage

SAMPLE = [
    ("kill-agent", "starting"),
    ("kill-gateway", "running"),
    ("kill-redis", "queued"),
    ("kill-web", "stopping"),
    ("restart-postgres", "queued"),
    ("remove-container", "running"),
    ("kill-sandbox", "saving"),
]
ROUND = [each for each in dict.fromkeys(plan(68, Random(1))) if each[0] not in DEADLINES]


@pytest.fixture(scope="module")
def stages():
    """One fleet for all tests. It is replaced after a failure, so that one fault fails one test."""
    with ExitStack() as stack:
        current = {}

        def stage(failures):
            if failures not in current:
                stack.close()
                current[failures] = Stage(stack.enter_context(running_fleet()), Random(1))
            return current[failures]

        yield stage


@pytest.fixture
def stage(stages, request):
    stage = stages(request.session.testsfailed)
    yield stage
    print(stage.fleet.logs())


@pytest.mark.parametrize(
    ("fault", "state"),
    [*SAMPLE, *(pytest.param(*each, marks=pytest.mark.full) for each in ROUND if each not in SAMPLE)],
)
def test_nothing_is_lost_or_stuck(stage, fault, state):
    inflict(stage, fault, state)


@pytest.mark.parametrize(
    "fault",
    [pytest.param("deadline-without-control-plane", marks=pytest.mark.full), "deadline-without-agent-either"],
)
def test_a_deadline_needs_nobody(stage, fault):
    assert DEADLINES[fault](stage).seconds < 60


def test_the_checks_notice_harm(stage):
    fleet, resident = stage.fleet, stage.resident
    file = next((fleet.storage / resident.workspace / "notebooks").glob("*.txt"))
    text = file.read_text()
    file.write_text(text[1:])
    with pytest.raises(AssertionError, match="changed"):
        checks.files_match_their_checksums(stage)
    file.write_text(text)

    resident.kernel.run("kept = kept[::-1]")
    with pytest.raises(AssertionError, match="lost its variable"):
        checks.kernels_hold_their_variables(stage)
    resident.kernel.run("kept = kept[::-1]")

    resize = "UPDATE workspaces_session SET ipu_count = %s WHERE id = %s RETURNING id"
    fleet.ask(resize, 0, resident.session)
    with pytest.raises(AssertionError, match="wrong number of IPUs"):
        checks.ipus_are_those_of_sessions(fleet)
    fleet.ask(resize, 1, resident.session)


def test_the_checks_notice_a_torn_file_and_a_partial_copy(tmp_path):
    original, copy = tmp_path / "original", tmp_path / "copy"
    for folder, text in ((original, "whole"), (copy, "who")):
        folder.mkdir()
        (folder / "file").write_text(text)
    with pytest.raises(AssertionError, match="torn"):
        checks.file_is_one_of(copy / "file", [b"old", b"whole"])
    with pytest.raises(AssertionError, match="differs in 1 files"):
        checks.folders_are_alike(original, copy)
    (original / ".draft").touch()
    with pytest.raises(AssertionError, match="left behind"):
        checks.file_is_one_of(original / "file", [b"old", b"whole"])


def test_the_checks_notice_a_half_installed_package(stage, tmp_path):
    [site] = stage.folder(stage.resident).parent.glob("state/environments/*/lib/*/site-packages")
    with zipfile.ZipFile(bulky_package.write_wheel(tmp_path, 1)) as wheel:
        wheel.extractall(site)
    checks.package_is_whole(stage.resident.kernel, [1])
    (site / "bulky/part7.py").unlink()
    with pytest.raises(AssertionError, match="broken"):
        checks.package_is_whole(stage.resident.kernel, [1, None])


def test_a_round_holds_every_single_fault_in_every_state_and_200_faults_every_pair():
    singles = {(fault, state) for fault in IN_ANY_STATE for state in STATES}
    assert set(ROUND) >= singles | set(INTERRUPTIONS) | {("runaway-cell", "running")}
    assert {name for name, _ in plan(200, Random(1))} >= set(PAIRS)
