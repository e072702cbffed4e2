"""The command that runs a deployment's server."""

from pathlib import PurePosixPath
from typing import Literal, get_args

from workspaces.errors import Invalid
from workspaces.protocol import Command
from workspaces.recipes.jobs.runs import INTERPRETERS
from workspaces.recipes.text import read_line, read_path

Server = Literal["triton", "tensorflow", "command"]
MAX_COMMAND_LENGTH = 4000


def read_server(server: str, path: str, command: str) -> tuple[str, str, str]:
    """Check and tidy what a person gave for the three. A blank path is the top of the files."""
    if server not in get_args(Server):
        remedy = "Choose triton, tensorflow or command."
        raise Invalid("invalid_server", "There is no such server.", remedy, field="server")
    path = path.strip()
    if path.rstrip("/") in (".", "/notebooks"):
        path = ""
    path = read_path(path[1:] if f"{path}/".startswith("/outputs/") else path, field="path", example="models")
    command = read_line(command, field="command", limit=MAX_COMMAND_LENGTH)
    if command and server != "command":
        remedy = "Leave it out, or choose the server “command”."
        raise Invalid("invalid_command", f"The {server} server takes no command.", remedy, field="command")
    if server == "command" and not command and PurePosixPath(path).suffix not in INTERPRETERS:
        remedy = "Give a command that serves HTTP on $PORT, or the path of a .py or .sh file that does."
        raise Invalid("invalid_command", "There is nothing to run.", remedy, field="command")
    return server, path, command


def command_for(server: str, path: str, command: str, model_name: str) -> Command:
    """Make the command for what `read_server` gave."""
    if server != "command":
        name = [f"--name={model_name}"] if server == "tensorflow" else []
        return Command(command=["python", "-I", "-u", "-m", "ipusim_serving", server, f"./{path}", *name])
    file = PurePosixPath(path)
    if file.suffix not in INTERPRETERS:
        return Command(command=["bash", "-c", command], working_dir=path)
    words = ["bash", "-c", command] if command else [INTERPRETERS[file.suffix], f"./{file.name}"]
    return Command(command=words, working_dir=str(file.parent))
