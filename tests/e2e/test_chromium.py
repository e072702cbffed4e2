"""The tests' own Chromium, which has to work while other tests make Docker networks."""

import threading
import uuid
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import docker
import pytest

from tests.agent.harness import require

# More than the six that Chromium sends at once: it is those in its queue that it drops.
ASK = """void (window.answers = Promise.all(Array.from({ length: 12 }, (_, number) =>
    fetch(`/held/${number}`).then((answer) => answer.status, String))))"""


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/held/"):
                server.asked.set()
                server.released.wait(60)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.released = threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.released.set()
        server.shutdown()


def test_a_new_docker_network_drops_no_request(page, server):
    require("docker")
    page.goto(f"http://127.0.0.1:{server.server_port}/")
    page.evaluate(ASK)
    assert server.asked.wait(60)
    with closing(docker.from_env()) as engine:
        engine.networks.create(f"podbay-test-{uuid.uuid4().hex}").remove()
    server.released.set()
    assert page.evaluate("window.answers") == [200] * 12
