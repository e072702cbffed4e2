"""`podbay ssh` and `podbay ssh-config`."""

import hashlib
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from podbay.api.schemas.ssh import SshOut
from podbay.cli import ssh_config
from podbay.cli.client import Client, login_file
from podbay.cli.lookup import find_workspace
from podbay.cli.options import WORKSPACES_PANEL, WorkspaceName
from podbay.cli.output import errors
from workspaces.errors import Refusal

app = typer.Typer()


@app.command(rich_help_panel=WORKSPACES_PANEL, context_settings={"allow_interspersed_args": False})
def ssh(
    workspace: WorkspaceName,
    command: Annotated[
        list[str] | None, typer.Argument(help="With its arguments; or as one word, a line for the shell.")
    ] = None,
    tty: Annotated[
        bool, typer.Option("--tty", "-t", help="Give the command a terminal, as tmux needs.")
    ] = False,
) -> None:
    """Open a shell in a workspace, or run a command there, over SSH. It starts the workspace if need be."""
    if not (program := shutil.which("ssh")):
        raise Refusal("no_ssh", "This machine has no ssh.", "Install OpenSSH's client, or use podbay exec.")
    client = Client.signed_in()
    host = workspace if workspace.endswith(".podbay") else f"{find_workspace(client, workspace).id}.podbay"
    settings = ssh_config.options(client.url, client.get("/ssh", SshOut), "--start")
    options = [f"-o{name}={value}" for name, value in settings.items()] + (["-t"] if tty else [])
    words = command[1:] if command and command[0] == "--" else command or []
    line = [shlex.join(words)] if len(words) > 1 else words
    os.execve(program, ["ssh", *options, "--", host, *line], {**os.environ, "PODBAY_TOKEN": client.token})


@app.command("ssh-config", rich_help_panel=WORKSPACES_PANEL)
def print_ssh_config(
    write: Annotated[
        bool,
        typer.Option("--write", help="Save it in ~/.ssh/podbay.conf, and include that in ~/.ssh/config."),
    ] = False,
) -> None:
    """Print the settings with which ssh, scp, rsync and editors reach NAME.podbay and ID.podbay."""
    client = Client.signed_in()
    configuration = ssh_config.text(client.url, client.get("/ssh", SshOut), _lasting_login(client))
    if write:
        ours, theirs = ssh_config.install(configuration)
        print(f"Wrote {ours}, which {theirs} includes. Each of your workspaces is now the host NAME.podbay.")
    else:
        sys.stdout.write(configuration)


def _lasting_login(client: Client) -> Path:
    """Give a file that has the client's token. An editor would not see this shell's variables."""
    if client.is_remembered():
        return login_file()
    name = hashlib.sha256(f"{client.url} {client.token}".encode()).hexdigest()[:12]
    client.remember(file := login_file().with_name(f"ssh-{name}.json"))
    errors.print(f"Your token is kept for ssh in {file}.")
    return file
