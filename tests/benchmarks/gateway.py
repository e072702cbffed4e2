"""The gateway and the peer's proxy, each alone before the same echo server."""

import asyncio
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from statistics import median

import aiohttp
import psutil

from tests.agent.control_plane import eventually
from tests.benchmarks.echo_server import DOWNLOAD_BYTES
from tests.benchmarks.machine import MB, in_turn, running
from tests.benchmarks.peer.install import proxy_programs
from tests.benchmarks.report import Row
from tests.support.installation import free_ports

ROUND_TRIPS = 1000
CONNECTIONS, REQUESTS_EACH = 16, 100
OPEN_SOCKETS = 500
HOLD_SECONDS = 0.5
MESSAGE = bytes(500)  # about one of a kernel's


@dataclass(frozen=True)
class Proxy:
    pid: int
    port: int
    base: str
    token: str

    def request_for(self, page):
        lines = [f"GET {self.base}{page} HTTP/1.1", f"Host: 127.0.0.1:{self.port}"]
        return "\r\n".join([*lines, f"Authorization: Bearer {self.token}", "", ""]).encode()

    def open_socket(self, client):
        headers = {"Authorization": f"Bearer {self.token}"}
        return client.ws_connect(f"ws://127.0.0.1:{self.port}{self.base}echo", headers=headers)

    def resident(self):
        return psutil.Process(self.pid).memory_info().rss / MB


async def round_trip(proxy):
    """The median, in microseconds."""
    times = []
    async with aiohttp.ClientSession() as client, proxy.open_socket(client) as connection:
        for _ in range(ROUND_TRIPS):
            began = time.perf_counter()
            await connection.send_bytes(MESSAGE)
            assert await connection.receive_bytes() == MESSAGE
            times.append(time.perf_counter() - began)
    return median(times) * 1e6


async def request_rate(proxy):
    """On bare streams: an HTTP library would cost as much as the proxy, and hide the difference."""

    async def ask():
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
        for _ in range(REQUESTS_EACH):
            writer.write(proxy.request_for("small"))
            await reader.readexactly(_length(await reader.readuntil(b"\r\n\r\n")))
        writer.close()

    began = time.perf_counter()
    await asyncio.gather(*(ask() for _ in range(CONNECTIONS)))
    return CONNECTIONS * REQUESTS_EACH / (time.perf_counter() - began)


def download(proxy):
    """MB a second, and how far the proxy's memory rose meanwhile."""
    buffer, before = bytearray(5 * 10**6), proxy.resident()
    most, began = before, time.perf_counter()
    with socket.create_connection(("127.0.0.1", proxy.port), 30) as line, line.makefile("rb") as answer:
        line.sendall(proxy.request_for("download"))
        assert _length(b"".join(iter(answer.readline, b"\r\n"))) == DOWNLOAD_BYTES
        for _ in range(DOWNLOAD_BYTES // len(buffer)):
            assert answer.readinto(buffer) == len(buffer)
            most = max(most, proxy.resident())
    return DOWNLOAD_BYTES / MB / (time.perf_counter() - began), most - before


async def hold_sockets(proxy):
    """How many stopped echoing, and the proxy's memory with all of them open."""

    async def echoes(connection):
        await connection.send_bytes(MESSAGE)
        return (await connection.receive(30)).data == MESSAGE

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        connections = await asyncio.gather(*(proxy.open_socket(client) for _ in range(OPEN_SOCKETS)))
        await asyncio.gather(*map(echoes, connections), return_exceptions=True)
        await asyncio.sleep(HOLD_SECONDS)
        answers = await asyncio.gather(*map(echoes, connections), return_exceptions=True)
        resident = proxy.resident()
        await asyncio.gather(*(connection.close() for connection in connections))
    return OPEN_SOCKETS - answers.count(True), resident


def measure(runs):
    trips, rates, speeds, growth, dropped, held = (defaultdict(list) for _ in range(6))
    with both_proxies() as (ours, peer):
        for proxy in (ours, peer):  # untimed: Node compiles what it runs often
            for _ in range(3):
                asyncio.run(request_rate(proxy))
            asyncio.run(round_trip(proxy))
        for run in range(runs):
            for proxy in in_turn([ours, peer], run):
                trips[proxy].append(asyncio.run(round_trip(proxy)))
                rates[proxy].append(asyncio.run(request_rate(proxy)))
                speed, rise = download(proxy)
                speeds[proxy].append(speed)
                growth[proxy].append(rise)
        for run in range(runs):
            for proxy in in_turn([ours, peer], run):
                lost, resident = asyncio.run(hold_sockets(proxy))
                dropped[proxy].append(lost)
                held[proxy].append(resident)
    return [
        Row("Gateway: WebSocket round trip", "µs", trips[ours], trips[peer], at_most=1),
        Row("Gateway: requests", "a second", rates[ours], rates[peer], at_least=1),
        Row("Gateway: a 100 MB download", "MB/s", speeds[ours], speeds[peer], at_least=1),
        Row("Gateway: rise in RSS during it", "MB", growth[ours], growth[peer], limit=10),
        Row(f"{OPEN_SOCKETS} open sockets: dropped", "", dropped[ours], dropped[peer], limit=0),
        Row(f"{OPEN_SOCKETS} open sockets: RSS", "MB", held[ours], held[peer], limit=200),
    ]


@contextmanager
def both_proxies():
    with ExitStack() as stack:

        def serve(command, port, variables=None):
            process = stack.enter_context(running(list(map(str, command)), env=variables))
            eventually(lambda: _listens(port), str(command), seconds=60)
            return process.pid

        python, echo_port = [sys.executable, "-m"], free_ports()
        serve([*python, "tests.benchmarks.echo_server", echo_port], echo_port)

        data = stack.enter_context(tempfile.TemporaryDirectory())
        variables = {"PODBAY_DATA_DIR": data, "PODBAY_SECRET_KEY": secrets.token_hex(32)}
        seed = [*python, "tests.benchmarks.seed_gateway", str(echo_port)]
        base, token = subprocess.check_output(seed, env=variables, text=True).split()
        port = free_ports()
        pid = serve([*python, "podbay", "serve", "gateway", "--port", port], port, variables)
        ours = Proxy(pid, port, base, token)

        programs, port = proxy_programs(), free_ports()
        command = [programs / "configurable-http-proxy", "--ip", "127.0.0.1", "--port", port]
        command += ["--api-ip", "127.0.0.1", "--api-port", port + 1, "--log-level", "error"]
        command += ["--default-target", f"http://127.0.0.1:{echo_port}"]
        variables = {"PATH": f"{programs}:{os.defpath}", "CONFIGPROXY_AUTH_TOKEN": secrets.token_hex(16)}
        yield ours, Proxy(serve(command, port, variables), port, base, token)


def _length(head):
    assert head.startswith(b"HTTP/1.1 200"), head
    return int(re.search(rb"content-length: (\d+)", head, re.IGNORECASE)[1])


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
