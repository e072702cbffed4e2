"""poprun-worker: waits on one host of a job, and runs the instances that a launcher's poprun gives it."""

from __future__ import annotations

import argparse
import functools
import os
import signal
import socket
import socketserver
import threading
from pathlib import Path

from ipusim import instances, messages, text
from ipusim.errors import SimulatorError
from ipusim.tools import command
from ipusim.tools.poprun import link, processes
from ipusim.tools.poprun.arguments import Launch
from ipusim.tools.poprun.link import CLOSED, Link


@command
def main() -> None:
    parser = argparse.ArgumentParser(prog="poprun-worker", description=__doc__)
    parser.add_argument("--address", default="", help="the address to listen on; by default, every one")
    address = parser.parse_args().address
    link.key()
    processes.exit_on_signals()
    try:
        server = _Server((address, link.port()), _Handler)
    except OSError as error:
        raise SimulatorError(
            f"Cannot listen on port {link.port()}: {error.strerror}. Check --address and IPUSIM_POPRUN_PORT."
        ) from None
    with server:
        print(f"poprun-worker: waiting for a launcher on port {link.port()}.", flush=True)
        server.serve_forever()


class _Server(socketserver.ForkingTCPServer):
    allow_reuse_address = True
    block_on_close = False


class _Handler(socketserver.BaseRequestHandler):
    """Serves one run, in a process of its own."""

    request: socket.socket

    def handle(self) -> None:
        processes.signal_when_parent_dies(signal.SIGTERM)
        try:
            launcher = Link(self.request, is_worker=True)
        except SimulatorError as error:
            text.say(f"poprun-worker: refused {self.client_address[0]}: {error}.")
            return
        try:
            _serve(launcher, self.request.getsockname()[0])
        except SimulatorError as error:
            launcher.send("error", str(error))


def _serve(launcher: Link, address: str) -> None:
    request = launcher.receive()
    if request == CLOSED:
        return
    _, launch, host, directory = request
    launch.check_share()
    try:
        os.chdir(directory)
    except OSError as error:
        raise SimulatorError(
            f"Cannot enter {directory}: {error.strerror}. Start poprun in a folder that every host has."
        ) from None
    launcher.send("ready")
    if launcher.receive() != CLOSED:
        _run(launcher, launch, host, address)


def _run(launcher: Link, launch: Launch, host: int, address: str) -> None:
    show = functools.partial(launcher.send, "output")
    with processes.running(launch, show, host=host, address=address) as group:
        # A thread reads, so that neither end can wait to send while the other does.
        reader = threading.Thread(target=_take_messages, args=(launcher, group.folder), daemon=True)
        reader.start()
        while reader.is_alive():
            ended = group.newly_ended()  # asked first, so that an instance's messages go before its end
            for target, path in messages.outbound(group.folder, group.processes):
                launcher.send("message", target, path.name, path.read_bytes())
                path.unlink()
            for index, status in ended.items():
                launcher.send("ended", index, status)
            reader.join(processes.POLL_SECONDS)


def _take_messages(launcher: Link, folder: Path) -> None:
    for kind, *values in iter(launcher.receive, CLOSED):
        if kind == "message":
            _, name, content = values
            messages.deliver(folder / name, content)
        elif kind == "ended":
            instances.end_marker(folder, values[0]).touch()
