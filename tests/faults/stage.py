"""Puts sessions into the state that a fault is to meet, and remembers what must be true of them.

The host has two IPUs. A resident holds one throughout. Visitors take the other in turn, so a second
visitor has to queue.
"""

import hashlib
import secrets
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.agent.control_plane import eventually
from tests.support.installation import SessionJupyter

STATES = ["queued", "starting", "running", "stopping"]
SESSION_ROW = """SELECT session.*, position AS queue_position FROM workspaces_session session
    LEFT JOIN workspaces_queueentry ON session_id = id WHERE id = %s"""
ENDED = {"stopped", "failed"}


@dataclass
class Guest:
    """A workspace, its latest session, and what was left in them."""

    workspace: str
    session: str = ""
    expected: set = field(default_factory=lambda: ENDED)
    end_reasons: set = field(default_factory=set)
    kernel: object = None
    variable: str = ""
    checksums: dict = field(default_factory=dict)

    def must_end(self, *reasons):
        self.expected, self.end_reasons, self.kernel = ENDED, set(reasons), None


class Stage:
    def __init__(self, fleet, random):
        self.fleet, self.random = fleet, random
        self.guests = [
            Guest(fleet.api.create(name, machine_type="IPUx1", start=False)["id"])
            for name in ("Resident", "Visitor 1", "Visitor 2")
        ]
        self.resident, *self.visitors = self.guests
        self.start(self.resident)
        self.move_in(self.resident)

    @property
    def seated(self):
        return next((each for each in self.visitors if each.expected == {"running"}), None)

    @property
    def waiting(self):
        return next((each for each in self.visitors if each.expected == {"queued"}), None)

    def row(self, guest):
        return self.fleet.ask(SESSION_ROW, guest.session)[0]

    def arrange(self, state):
        """A visitor in that state. Starts and stops are met at a random point of their course."""
        if state == "starting":
            visitor = self.start_afresh()
            self._await(visitor, "starting", "running")
            self._linger(visitor, "starting", self.random.uniform(0, 2))
            return visitor
        if not self.seated:
            self.start(self.visitors[0])
        visitor = self.seated
        self.move_in(visitor)
        if state == "queued":
            if not self.waiting:
                self.start(next(each for each in self.visitors if each is not visitor), expected="queued")
            return self.waiting
        if state == "stopping":
            self.stop(visitor)
            self._linger(visitor, "stopping", self.random.uniform(0, 0.2))
        return visitor

    def lone_visitor(self):
        """A running visitor, for whose IPU nobody waits."""
        if waiting := self.waiting:
            self.stop(waiting)
        return self.arrange("running")

    def folder(self, guest):
        return self.fleet.storage / guest.workspace / "notebooks"

    def start_afresh(self, **options):
        for visitor in filter(None, [self.waiting, self.seated]):
            self.stop(visitor)
            self._await(visitor, "stopped")
        visitor = self.random.choice(self.visitors)
        self.start(visitor, **options)
        return visitor

    def vacate(self, visitor, *end_reasons):
        """Note that the visitor's session must end, and so the one who waits must get its IPU."""
        successor = self.waiting if visitor is self.seated else None
        visitor.must_end(*end_reasons)
        if successor:
            successor.expected = {"running"}

    def unready(self):
        """The visitors whose start is still to be finished."""
        return [
            each for each in self.visitors if each.expected == {"running"} and not self.row(each).ready_at
        ]

    def excuse_failed_starts(self, visitors, end_reason):
        """Wait for these starts. Each may also have ended, for that reason alone."""
        for visitor in visitors:
            self._await(visitor, "running", *ENDED)
            if self.row(visitor).ended_at:
                self.vacate(visitor, end_reason)

    @contextmanager
    def files_opened(self, guest):
        """Its Jupyter server, in a session without IPUs."""
        opened = self.fleet.api("POST", f"/workspaces/{guest.workspace}/open-files")
        guest.session = opened["files_session"]["id"]
        self.await_running(guest)
        yield self._jupyter(guest)
        self.fleet.api("POST", f"/sessions/{guest.session}/stop")
        guest.must_end("user")

    def await_end(self, guest):
        self._await(guest, *ENDED)

    def await_running(self, guest):
        self._await(guest, "running")
        return self.row(guest)

    def start(self, guest, expected="running", **options):
        workspace = self.fleet.api("POST", f"/workspaces/{guest.workspace}/start", options)
        guest.session, guest.expected, guest.kernel = workspace["session"]["id"], {expected}, None

    def stop(self, guest):
        self.fleet.api("POST", f"/workspaces/{guest.workspace}/stop")
        self.vacate(guest, "user")

    def move_in(self, guest):
        """Leave a variable in a kernel, and a new file on the disk."""
        self.await_running(guest)
        if not guest.kernel:
            guest.kernel, guest.variable = self._jupyter(guest).kernel(), secrets.token_hex()
            guest.kernel.run(f"kept = {guest.variable!r}")
        name, text = f"{secrets.token_hex(4)}.txt", secrets.token_hex(8192)
        guest.kernel.jupyter.write(name, text)
        guest.checksums[name] = hashlib.sha256(text.encode()).hexdigest()

    def _jupyter(self, guest):
        return SessionJupyter(
            self.fleet.api("GET", f"/sessions/{guest.session}")["url"], self.fleet.api.token
        )

    def _await(self, guest, *states):
        def arrived():
            row = self.row(guest)
            assert row.state in states or row.state not in ENDED, f"{row.state}, not {states}: {row.message}"
            return row.state in states or time.sleep(0.05)

        eventually(arrived, lambda: f"{states}: {self.row(guest)}", seconds=180)

    def _linger(self, guest, state, seconds):
        limit = time.monotonic() + seconds
        while time.monotonic() < limit and self.row(guest).state == state:
            time.sleep(0.05)
