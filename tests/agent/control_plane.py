"""The least control plane that an agent can talk to. Tests write its orders and read its reports."""

import threading
import time
from collections import defaultdict
from http.server import ThreadingHTTPServer
from uuid import uuid4

from tests.support.handler import QuietHandler
from workspaces.protocol import SYNC_PATH, Orders, Report

TOKEN = "a-host-token"


def eventually(condition, what, seconds=90):
    """Wait for `condition` to give something true, and return that."""
    limit = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < limit, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.02)
    return result


class ControlPlane:
    def __init__(self, address="127.0.0.1"):
        self.installation = f"test-{uuid4().hex[:12]}"
        self.sync_seconds = 0.1
        self.broker_url = None
        self.down = False
        self.pinned_images = None  # so that no test's agent prunes the cache that they all share
        self.warm_sandboxes = 0
        self.sessions, self.checks, self.storage_tasks = {}, {}, {}
        self.report = None
        self.syncs = 0
        self.history = defaultdict(list)
        self.logs = defaultdict(str)
        self.transfers = {}
        self._server = ThreadingHTTPServer((address, 0), Handler)
        self._server.plane = self
        self._server.handle_error = lambda *args: None  # an agent that a test killed
        self.url = f"http://{address}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def sync(self, report):
        for session in report.sessions:
            if session.log:
                known = self.logs[session.id]
                assert session.log.offset <= len(known), "the log has a gap"
                self.logs[session.id] += session.log.text[len(known) - session.log.offset :]
            self.history[session.id].append(session)
        self.report = report
        self.syncs += 1
        return Orders(
            installation=self.installation,
            host="pod",
            broker_url=self.broker_url,
            sync_seconds=self.sync_seconds,
            sessions=list(self.sessions.values()),
            checks=list(self.checks.values()),
            storage_tasks=list(self.storage_tasks.values()),
            pinned_images=self.pinned_images if report.wants_pinned_images else None,
            warm_sandboxes=self.warm_sandboxes,
        )

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class Handler(QuietHandler):
    def do_POST(self):
        plane = self.server.plane
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if plane.down:
            self.answer(503)
        elif self.path != SYNC_PATH or self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.answer(401)
        else:
            self.answer(200, plane.sync(Report.model_validate_json(body)).model_dump_json().encode())

    def do_PUT(self):
        content = bytearray()
        while size := int(self.rfile.readline(), 16):
            content += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        self.server.plane.transfers[self.path] = bytes(content)
        self.answer(204)

    def do_GET(self):
        content = self.server.plane.transfers.get(self.path)
        self.answer(404) if content is None else self.answer(200, content)
