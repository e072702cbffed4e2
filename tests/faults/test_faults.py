"""Any part may die at any moment. The quick tier takes a sample, and the full one the whole matrix."""

from contextlib import ExitStack
from random import Random

import pytest

from tests.faults import checks
from tests.faults.faults import DEADLINES, IN_ANY_STATE
from tests.faults.fleet import running_fleet
from tests.faults.soak import plan
from tests.faults.stage import STATES, Stage

SAMPLE = [
    ("kill-agent", "starting"),
    ("kill-gateway", "running"),
    ("kill-redis", "queued"),
    ("kill-web", "stopping"),
    ("restart-postgres", "queued"),
    ("remove-container", "running"),
]
MATRIX = [each for each in plan(34, Random(1)) if each[0] in IN_ANY_STATE]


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
    [*SAMPLE, *(pytest.param(*each, marks=pytest.mark.full) for each in MATRIX if each not in SAMPLE)],
)
def test_nothing_is_lost_or_stuck(stage, fault, state):
    IN_ANY_STATE[fault](stage, state)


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


def test_a_round_holds_every_fault_in_every_state():
    assert sorted(MATRIX) == sorted((fault, state) for fault in IN_ANY_STATE for state in STATES)
