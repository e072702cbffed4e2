"""WebSockets before a sandbox that misbehaves. test_gateway.py has the one that behaves."""

import socket
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.platform import test_gateway
from workspaces.models import Endpoint

given, ports, identity = test_gateway.given, test_gateway.ports, test_gateway.identity
pytestmark = test_gateway.both_ways

SWITCHED = b"HTTP/1.1 101 Switching\r\nSec-WebSocket-Accept: x\r\nSet-Cookie: podbay_gateway=planted\r\n\r\n"


@contextmanager
def both_ends(given, answer):
    """A bare client that has asked for a socket, and the sandbox's end, which has answered."""
    address = given.http.base_url
    with socket.create_server(("127.0.0.1", 0)) as sandbox:
        sandbox.settimeout(30)
        Endpoint.objects.update(port=sandbox.getsockname()[1])
        with socket.create_connection((address.host, address.port), 30) as client:
            lines = [
                f"GET {address.path}socket HTTP/1.1",
                "Host: any",
                f"Authorization: Bearer {given.token}",
            ]
            client.sendall(
                "\r\n".join([*lines, "Connection: Upgrade", "Upgrade: websocket", "", ""]).encode()
            )
            inner = sandbox.accept()[0]
            inner = given.tls.wrap_socket(inner, server_side=True) if given.tls else inner
            with inner, client.makefile("rb") as received:
                assert given.token.encode() not in inner.recv(2**16)
                with suppress(OSError):
                    inner.sendall(answer)
                yield received, inner


def test_frames_sent_with_the_handshake_or_just_before_a_close_arrive_and_cookies_do_not(given):
    with both_ends(given, SWITCHED + b"first") as (received, inner):
        inner.sendall(b" and last")
        inner.close()
        head, _, frames = received.read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 101") and b"Sec-WebSocket-Accept: x" in head and b"planted" not in head
    assert frames == b"first and last"


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (b"HTTP/1.1 404 No\r\n\r\n", 404),
        (b"HTTP/1.1 200 OK\r\n\r\n", 502),
        (b"?\r\n\r\n", 502),
        (b"x" * 10**6, 502),
    ],
    ids=["refusal", "page", "not HTTP", "endless"],
)
def test_anything_but_a_switch_is_an_error(given, answer, status):
    with both_ends(given, answer) as (received, _):
        assert received.readline().startswith(b"HTTP/1.1 %d" % status)


def test_a_slow_reader_holds_the_sandbox_back_and_loses_nothing(given):
    flood = bytes(range(256)) * 2**18
    with both_ends(given, SWITCHED) as (received, inner):
        sender = threading.Thread(target=inner.sendall, args=[flood])
        sender.start()
        sender.join(1)
        assert sender.is_alive()  # 64 MiB fit in no socket's buffer
        while received.readline() != b"\r\n":
            pass
        assert received.read(len(flood)) == flood
        sender.join()
