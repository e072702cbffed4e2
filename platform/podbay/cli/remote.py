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

from podbay.cli import archives
from podbay.cli.client import Client, Json, may_use_proxy
from podbay.cli.copy_session import running_session, session_for_copy
from podbay.cli.output import AsJson, printable, show, warn
from podbay.cli.workspaces import PANEL, Which
from workspaces.errors import Conflict, Invalid, Refusal

if TYPE_CHECKING:
    from aiohttp import ClientWebSocketResponse

app = typer.Typer()

BLOCK_BYTES = 2**18
# These run in the session, with a path as $1. `~` is the session's home folder.
_LOCATE = 'case $1 in "~" | "~/"*) set -- "$HOME${1#"~"}";; /*) ;; *) set -- "./$1";; esac; '
_SEND = _LOCATE + (
    '[ ! -d "$1" ] && [ ! -L "$1" ] || set -- "$(readlink -m "$1")"; '  # so that the top is no link, nor "."
    'exec tar -c --format=pax --hard-dereference -C "$(dirname "$1")" -- "$(basename "$1")"'
)
_IS_FOLDER = _LOCATE + 'test -d "$1"'
_RECEIVE = _LOCATE + 'exec podbay-receive "$1"'


@app.command("exec", rich_help_panel=PANEL, context_settings={"allow_interspersed_args": False})
def execute(
    workspace: Which, command: Annotated[list[str], typer.Argument(help="With its arguments.")]
) -> None:
    """Run a command in a running workspace, and exit with its status. It gets no terminal."""
    client = Client.signed_in()
    if not (session := running_session(client.workspace(workspace))):
        raise Conflict("not_running", "That workspace is not running.", "Start it with podbay start.")
    words = command[1:] if command[0] == "--" else command
    given = None if sys.stdin.isatty() else sys.stdin.buffer
    sys.exit(_run(client, session, words, given, sys.stdout.buffer, sys.stderr.buffer))


@app.command("cp", rich_help_panel=PANEL)
def copy(
    source: Annotated[str, typer.Argument(help="A local path, or WORKSPACE:PATH.")],
    target: Annotated[str, typer.Argument(help="The other of the two.")],
    as_json: AsJson = False,
) -> None:
    """Copy a file or a folder in or out. A stopped workspace is opened without IPUs meanwhile."""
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
    with (
        session_for_copy(client, client.workspace(workspace)) as session,
        tempfile.TemporaryFile() as archive,
    ):
        if inward:
            into_folder = path.endswith("/") or not _run(
                client, session, _shell(_IS_FOLDER, path), None, None, None
            )
            there = PurePosixPath(path, Path(source).resolve().name) if into_folder else PurePosixPath(path)
            warn(archives.pack(Path(source), there.name, archive))
            _must(client, session, _shell(_RECEIVE, str(there.parent)), archive, None)
        else:
            _must(client, session, _shell(_SEND, path or "."), None, archive)
            into_folder = target.endswith("/") or os.path.isdir(target)
            archives.unpack_as(
                archive, Path(target, PurePosixPath(path).name) if into_folder else Path(target)
            )
    show({"source": source, "target": target}, f"Copied {source} to {target}.", as_json)


def _is_remote(path: str) -> bool:
    return ":" in path and not path.startswith(("/", "./", "../"))


def _shell(script: str, path: str) -> list[str]:
    return ["sh", "-c", script, "podbay cp", path]


def _must(
    client: Client, session: Json, command: list[str], given: IO[bytes] | None, out: IO[bytes] | None
) -> None:
    with tempfile.TemporaryFile() as complaints:
        if _run(client, session, command, given, out, complaints):
            complaints.seek(0)
            cause = printable(complaints.readline(500).decode(errors="replace")).strip().removeprefix("tar: ")
            raise Refusal("copy_failed", f"The copy failed: {cause}.", "Check the path in the workspace.")


def _run(
    client: Client, session: Json, command: list[str], given: IO[bytes] | None, *outputs: IO[bytes] | None
) -> int:
    import aiohttp  # only these two commands pay for its import

    async def talk() -> int:
        headers = {"Authorization": f"Bearer {client.token}"}
        async with (
            aiohttp.ClientSession(trust_env=may_use_proxy(session["url"])) as http,
            http.ws_connect(f"{session['url']}podbay/exec", headers=headers) as socket,
        ):
            await socket.send_json({"command": command})
            feeding = [socket, given, asyncio.get_running_loop()]
            threading.Thread(target=_feed, args=feeding, daemon=True).start()
            async for message in socket:
                if message.type is aiohttp.WSMsgType.TEXT:
                    return json.loads(message.data)["exit_code"]
                if message.type is aiohttp.WSMsgType.BINARY and (output := outputs[message.data[0] - 1]):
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


def _feed(
    socket: "ClientWebSocketResponse", given: IO[bytes] | None, loop: asyncio.AbstractEventLoop
) -> None:
    """In a thread that nothing waits for, since a pipe may never end. An empty message is the end."""
    with suppress(Exception):  # the command has ended first
        while block := os.read(given.fileno(), BLOCK_BYTES) if given else b"":
            asyncio.run_coroutine_threadsafe(socket.send_bytes(block), loop).result()
        asyncio.run_coroutine_threadsafe(socket.send_bytes(b""), loop).result()
