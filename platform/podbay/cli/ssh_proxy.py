"""ssh's ProxyCommand: joins standard input and output to a workspace's sshd, through the gateway.

It runs for every connection, so it imports nothing of the rest of the client.

Usage: python -m podbay.cli.ssh_proxy [--start] [--login FILE] CONSOLE GATEWAY USER HOST
"""

import argparse
import json
import os
import ssl
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from workspaces.errors import Refusal

USER = "podbay"
TOKEN_VARIABLE = "PODBAY_TOKEN"
BLOCK_BYTES = 2**18
# In a transfer, pausing for more to gather saves every hop work. No keystroke is this large.
BULK_BYTES, GATHER_SECONDS = 2**14, 0.001
ASK_AGAIN_SECONDS = {"starting": 0.25, "queued": 2}


def main() -> None:
    """Connect, waiting through the queue and the start, and copy until either side ends."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--start", action="store_true", help="even if it stopped a moment ago")
    parser.add_argument("--login", type=Path, help=f"the file with the token; by default ${TOKEN_VARIABLE}")
    for name in ("console", "gateway", "user", "host"):
        parser.add_argument(name)
    given = parser.parse_args()
    try:
        if given.user != USER:
            raise Refusal("wrong_user", f"Every workspace's user is {USER}.", f"Leave out {given.user}@.")
        token = _saved_token(given.login, given.console) if given.login else os.environ[TOKEN_VARIABLE]
        url = f"ws{given.gateway.removeprefix('http')}/ssh/{quote(given.host, safe='')}"
        _relay_once_ready(url, token, start=given.start)
    except Refusal as refusal:
        _say(str(refusal))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


def _saved_token(file: Path, console: str) -> str:
    try:
        saved = json.loads(file.read_bytes())
    except (OSError, ValueError):
        saved = {}
    if saved.get("url") != console:  # a token goes only to the server that it came from
        remedy = f"Run podbay login {console}, and then podbay ssh-config --write."
        raise Refusal("not_signed_in", f"You are no longer signed in to {console}.", remedy)
    return saved["token"]


def _relay_once_ready(url: str, token: str, *, start: bool) -> None:
    last_said, query = "", "?start=true" if start else ""
    ssh = os.getppid()
    while os.getppid() == ssh:  # or a turn would be taken up for an editor that has given up
        try:
            _relay(url + query, token)
            return
        except Refusal as refusal:
            if refusal.code not in ASK_AGAIN_SECONDS:
                raise
            if refusal.detail != last_said:
                _say(last_said := refusal.detail)
            query = ""  # a start that fails, or is called off, is not made again
            time.sleep(ASK_AGAIN_SECONDS[refusal.code])


def _relay(url: str, token: str) -> None:
    tls = _tls_context() if url.startswith("wss:") else None
    try:
        with connect(
            url,
            ssl=tls,
            proxy=True if tls else None,  # a proxy would see a plain request's token
            additional_headers={"Authorization": f"Bearer {token}"},
            compression=None,
            open_timeout=60,
            ping_interval=None,  # sshd has its own
        ) as socket:
            _copy_both_ways(socket)
    except InvalidStatus as error:
        raise _refusal_in(error) from None
    except (OSError, WebSocketException) as error:
        detail = f"Podbay's gateway cannot be reached at {url.partition('/ssh/')[0]}: {error}."
        raise Refusal("unreachable", detail, "Check that it is running.") from None


def _tls_context() -> ssl.SSLContext:
    """Trust what the rest of the client does."""
    import certifi

    file, folder = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    return ssl.create_default_context(cafile=file or (None if folder else certifi.where()), capath=folder)


def _refusal_in(error: InvalidStatus) -> Refusal:
    try:
        problem = json.loads(error.response.body)
        code, detail, remedy = problem["code"], problem["detail"], problem["remedy"]
    except (ValueError, KeyError, TypeError):
        detail = f"The gateway answered {error.response.status_code}, and not as Podbay does."
        return Refusal("unexpected_answer", detail, "Run podbay ssh-config --write again.")
    if code == "unauthenticated":
        detail = "Your token has expired, or was revoked."
        remedy = "Run podbay login with a new one, and then podbay ssh-config --write."
    return Refusal(code, detail, remedy)


def _copy_both_ways(socket: ClientConnection) -> None:
    def inward() -> None:
        with suppress(ConnectionClosed, OSError):
            while block := os.read(sys.stdin.fileno(), BLOCK_BYTES):
                socket.send(block)
                if BULK_BYTES < len(block) < BLOCK_BYTES:
                    time.sleep(GATHER_SECONDS)
        os._exit(0)  # ssh has gone

    _widen_pipes()
    threading.Thread(target=inward, daemon=True).start()
    with suppress(ConnectionClosed, OSError):
        while True:
            sys.stdout.buffer.write(socket.recv(decode=False))
            sys.stdout.buffer.flush()
    os._exit(0)  # the other thread may be in a read that never ends


def _widen_pipes() -> None:
    if sys.platform == "linux":
        import fcntl

        for pipe in (sys.stdin, sys.stdout):
            with suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, BLOCK_BYTES)


def _say(text: str) -> None:
    """Print on standard error, with no control characters: a message may quote a sandbox's."""
    print("Podbay:", "".join(filter(str.isprintable, text)), file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
