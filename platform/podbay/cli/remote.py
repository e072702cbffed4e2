"""`podbay exec` and `podbay cp`, over a session's own WebSocket for commands."""

import asyncio
import json
import os
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Annotated

import typer

from podbay.api.schemas.sessions import SessionOut
from podbay.cli import archives
from podbay.cli.client import Client, may_use_proxy
from podbay.cli.copy_session import running_session, session_for_copy
from podbay.cli.lookup import find_workspace
from podbay.cli.options import WORKSPACES_PANEL, WorkspaceName
from podbay.cli.output import AsJson, printable, show, warn
from workspaces.errors import Conflict, Invalid, Refusal

if TYPE_CHECKING:
    from aiohttp import ClientWebSocketResponse

app = typer.Typer()

BLOCK_BYTES = 2**18
# These run in the session, with a path as $1. `~` is the session's home folder.
_LOCATE = 'case $1 in "~" | "~/"*) set -- "$HOME${1#"~"}";; /*) ;; *) set -- "./$1";; esac; '
_SEND = _LOCATE + 'exec podbay-send "$1"'
_IS_FOLDER = _LOCATE + 'test -d "$1"'
_RECEIVE = _LOCATE + 'exec podbay-receive "$1"'


@app.command("exec", rich_help_panel=WORKSPACES_PANEL, context_settings={"allow_interspersed_args": False})
def execute(
    workspace: WorkspaceName, command: Annotated[list[str], typer.Argument(help="With its arguments.")]
) -> None:
    """Run a command in a running workspace, and exit with its status. It gets no terminal.

    Pipes work. The command gets SIGHUP if the client goes away.
    """
    client = Client.signed_in()
    if not (session := running_session(find_workspace(client, workspace))):
        raise Conflict("not_running", "That workspace is not running.", "Start it with podbay start.")
    words = command[1:] if command[0] == "--" else command
    stdin = None if sys.stdin.isatty() else sys.stdin.buffer
    sys.exit(_run(client, session, words, stdin=stdin, stdout=sys.stdout.buffer, stderr=sys.stderr.buffer))


@app.command("cp", rich_help_panel=WORKSPACES_PANEL)
def copy(
    source: Annotated[str, typer.Argument(help="A local path, or WORKSPACE:PATH.")],
    target: Annotated[str, typer.Argument(help="The other of the two.")],
    as_json: AsJson = False,
) -> None:
    """Copy a file or a folder in or out. A stopped workspace is opened without IPUs meanwhile.

    Each file is replaced only once the new one is whole, and keeps the old one's mode.
    """
    inward = _is_remote(target)
    if inward == _is_remote(source):
        remedy = "Write one of them as WORKSPACE:PATH, and a local path with a colon as ./NAME."
        raise Invalid("invalid_paths", "Exactly one of the two paths must be in a workspace.", remedy)
    if inward and not os.path.exists(source):
        raise Invalid("no_such_file", f"{source} does not exist.", "Check the path.")
    if inward and not (os.path.isfile(source) or os.path.isdir(source)):
        raise Invalid(
            "not_a_file", f"{source} is not a file or a folder.", "Pipe it into podbay exec instead."
        )
    archives.clean_up_on_signals()
    workspace, _, path = (target if inward else source).partition(":")
    client = Client.signed_in()
    with session_for_copy(client, find_workspace(client, workspace)) as session:
        if inward:
            _upload(client, session, Path(source), path)
        else:
            _download(client, session, path, target)
    show({"source": source, "target": target}, f"Copied {source} to {target}.", as_json)


def _upload(client: Client, session: SessionOut, source: Path, target: str) -> None:
    into_folder = target.endswith("/") or _run(client, session, _shell(_IS_FOLDER, target)) == 0
    destination = PurePosixPath(target, source.resolve().name) if into_folder else PurePosixPath(target)
    with tempfile.TemporaryFile() as archive:
        warn(archives.pack(source, destination.name, archive))
        _run_or_refuse(client, session, _shell(_RECEIVE, str(destination.parent)), stdin=archive)


def _download(client: Client, session: SessionOut, source: str, target: str) -> None:
    into_folder = target.endswith("/") or os.path.isdir(target)
    destination = Path(target, PurePosixPath(source).name) if into_folder else Path(target)
    with tempfile.TemporaryFile() as archive:
        _run_or_refuse(client, session, _shell(_SEND, source or "."), stdout=archive)
        archives.unpack_as(archive, destination)


def _is_remote(path: str) -> bool:
    return ":" in path and not path.startswith(("/", "./", "../"))


def _shell(script: str, path: str) -> list[str]:
    return ["sh", "-c", script, "podbay cp", path]


def _run_or_refuse(
    client: Client,
    session: SessionOut,
    command: list[str],
    *,
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
) -> None:
    """Run one step of a copy. If it fails, raise with the first line of its errors."""
    with tempfile.TemporaryFile() as complaints:
        if _run(client, session, command, stdin=stdin, stdout=stdout, stderr=complaints) != 0:
            complaints.seek(0)
            cause = printable(complaints.readline(500).decode(errors="replace")).strip()
            raise Refusal("copy_failed", f"The copy failed: {cause}.", "Check the path in the workspace.")


def _run(
    client: Client,
    session: SessionOut,
    command: list[str],
    *,
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
    stderr: IO[bytes] | None = None,
) -> int:
    """Run a command in a session, and return its exit status."""
    import aiohttp  # only these two commands pay for its import

    url = f"{session.url}podbay/exec"
    outputs = {1: stdout, 2: stderr}  # by the first byte of a message

    async def talk() -> int:
        headers = {"Authorization": f"Bearer {client.token}"}
        async with (
            aiohttp.ClientSession(trust_env=may_use_proxy(url)) as http,
            http.ws_connect(url, headers=headers) as socket,
        ):
            await socket.send_json({"command": command})
            feeding = [socket, stdin, asyncio.get_running_loop()]
            threading.Thread(target=_send_input, args=feeding, daemon=True).start()
            async for message in socket:
                if message.type is aiohttp.WSMsgType.TEXT:
                    return json.loads(message.data)["exit_code"]
                if message.type is aiohttp.WSMsgType.BINARY and (output := outputs[message.data[0]]):
                    output.write(message.data[1:])
                    output.flush()
        raise Conflict(
            "connection_lost", "The session closed the connection.", "See whether it is still running."
        )

    try:
        return asyncio.run(talk())
    except aiohttp.ClientError as error:
        cause = f"it answered {error.status}" if isinstance(error, aiohttp.ClientResponseError) else error
        remedy = "Check that it is running, and that you are more than a viewer."
        raise Refusal("unreachable", f"The session cannot be reached: {cause}.", remedy) from None


def _send_input(
    socket: "ClientWebSocketResponse", stdin: IO[bytes] | None, loop: asyncio.AbstractEventLoop
) -> None:
    """Send a command its input, and then an empty message for the end.

    This runs in a thread that nothing waits for, since a pipe may never end.
    """
    with suppress(Exception):  # the command has ended first
        while stdin and (block := os.read(stdin.fileno(), BLOCK_BYTES)):
            asyncio.run_coroutine_threadsafe(socket.send_bytes(block), loop).result()
        asyncio.run_coroutine_threadsafe(socket.send_bytes(b""), loop).result()
