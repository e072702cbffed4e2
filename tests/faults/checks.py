"""What must hold after any fault."""

import ast
import hashlib
import time
from datetime import UTC, datetime

import httpx
import redis
import websocket

from tests.faults import bulky_package
from tests.faults.fleet import HOST, IPUS
from workspaces import wake

SETTLE_SECONDS = 120
_NOT_YET = (AssertionError, OSError, httpx.HTTPError, redis.RedisError, websocket.WebSocketException)


def all_is_well(stage):
    """Call once the fault is over. What may take time gets it; IPUs and files must be right at once."""
    fleet, since = stage.fleet, datetime.now(UTC)
    limit = time.monotonic() + SETTLE_SECONDS
    for check in (
        lambda: host_reports(fleet, since),
        lambda: nothing_is_stuck(stage),
        lambda: sandboxes_are_those_of_sessions(fleet),
        lambda: api_counts_free_ipus(fleet),
        lambda: kernels_hold_their_variables(stage),
    ):
        _settle(check, fleet, limit)
    files_match_their_checksums(stage)


def queues_are_consumed(fleet):
    """The worker sweeps again, and the agent takes a new message off its wake queue."""
    since, limit = datetime.now(UTC), time.monotonic() + SETTLE_SECONDS
    with wake.wake_app(fleet.redis_url) as app:
        app.send_task(wake.WAKE_TASK, [""], queue=wake.queue_name(HOST))

    def consumed():
        assert fleet.ask("SELECT 1 FROM workspaces_installation WHERE swept_at > %s", since), "no sweep"
        listening = [each for each in fleet.redis.client_list() if each["cmd"] == "brpop"]
        assert "host" in {each["user"] for each in listening}, "the agent does not listen"
        assert not fleet.redis.llen(wake.KEY_PREFIX + wake.queue_name(HOST)), "the wake queue is not emptied"

    _settle(consumed, fleet, limit)


def _settle(check, fleet, limit):
    while True:
        assert not fleet.died(), f"{fleet.died()} ended unasked"
        ipus_are_those_of_sessions(fleet)
        try:
            return check()
        except _NOT_YET:
            if time.monotonic() > limit:
                raise
        time.sleep(0.15)


def ipus_are_those_of_sessions(fleet):
    """In one statement, so that it sees one moment."""
    wrong = fleet.ask(
        """SELECT session.id, state, ipu_count, count(hold.id) FROM workspaces_session session
           LEFT JOIN workspaces_ipuhold hold ON hold.session_id = session.id GROUP BY session.id
           HAVING count(hold.id) <> CASE WHEN state IN ('starting', 'running', 'stopping')
                                         THEN ipu_count ELSE 0 END"""
    )
    assert not wrong, f"sessions hold the wrong number of IPUs: {wrong}"


def host_reports(fleet, since):
    assert fleet.ask("SELECT 1 FROM workspaces_host WHERE ready AND seen_at > %s", since), "no host is ready"
    assert not fleet.ask("SELECT 1 FROM workspaces_host WHERE disk_full"), "the disk is still called full"


def nothing_is_stuck(stage):
    for guest in stage.guests:
        if guest.session:
            row = stage.row(guest)
            assert row.state in guest.expected, f"{row.state}, not {guest.expected}: {row.message}"
            assert row.state != "queued" or row.queue_position == 1, "it lost its place in the queue"
            assert not row.ended_at or row.end_reason in guest.end_reasons, f"{row.end_reason}: {row.message}"
            assert not row.ended_at or row.message, "it ended with no reason that a person can read"
    live = {
        str(row.id) for row in stage.fleet.ask("SELECT id FROM workspaces_session WHERE ended_at IS NULL")
    }
    assert live <= {guest.session for guest in stage.guests}, "an earlier session is still live"


def sandboxes_are_those_of_sessions(fleet):
    running = fleet.ask("SELECT sandbox FROM workspaces_session WHERE state = 'running'")
    found = {sandbox: container["State"] for sandbox, container in fleet.containers().items()}
    assert found == {row.sandbox: "running" for row in running}, f"Docker has {found}, for {running}"


def api_counts_free_ipus(fleet):
    running = fleet.ask("SELECT ipu_count FROM workspaces_session WHERE state = 'running'")
    free = fleet.api.ipus_free()
    assert free == IPUS - sum(row.ipu_count for row in running), f"{free} IPUs are free, beside {running}"


def kernels_hold_their_variables(stage):
    for guest in stage.guests:
        if kernel := guest.kernel:
            kernel.socket.shutdown()
            kernel.socket = kernel.jupyter.socket(f"api/kernels/{kernel.id}/channels")
            printed = kernel.run("print(kept)")
            # On a full disk, IPython adds that it cannot keep its history.
            assert guest.variable in printed, f"a kernel lost its variable: {printed}"


def files_match_their_checksums(stage):
    for guest in stage.guests:
        folder = stage.folder(guest)
        found = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in folder.glob("*.txt")}
        assert found == guest.checksums, f"the files in {folder} changed"


def file_is_one_of(file, contents):
    """And no draft of it is left beside it."""
    content = file.read_bytes()
    assert any(content == each for each in contents), f"{file.name} is torn or stale: {len(content)} bytes"
    drafts = [each.name for each in file.parent.glob(".*") if each.is_file()]
    assert not drafts, f"{drafts} are left behind"


def package_is_whole(kernel, versions):
    """Every module of it has one of those versions, which is also what pip believes. None is for absent."""
    found = ast.literal_eval(kernel.run(bulky_package.SURVEY))
    assert found in [bulky_package.survey_of(each) for each in versions], f"the package is broken: {found}"


def storage_tasks_are_done(fleet):
    def done():
        assert not fleet.ask("SELECT 1 FROM workspaces_storagetask"), "a copy or a purge is not finished"

    _settle(done, fleet, time.monotonic() + SETTLE_SECONDS)


def folders_are_alike(original, copy):
    def contents(folder):
        return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    wrong = {str(name) for name, _ in contents(original).items() ^ contents(copy).items()}
    assert not wrong, f"the copy differs in {len(wrong)} files, such as {min(wrong)}"
