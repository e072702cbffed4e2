"""`podbay ssh-key` and `podbay git-key`."""

from typing import Annotated
from uuid import UUID

import typer
from charset_normalizer import from_bytes

from podbay.api.schemas.ssh import GitKeyChange, GitKeyOut, NewSshKey, SshKeyOut
from podbay.cli.client import Client
from podbay.cli.lookup import project_path
from podbay.cli.output import AsJson, age, show, table
from workspaces.recipes.ssh_keys import MAX_KNOWN_HOSTS_LENGTH, read_known_hosts, read_public_key

ssh_keys = typer.Typer(no_args_is_help=True, help="Public keys with which you pass the jump host.")
git_keys = typer.Typer(
    no_args_is_help=True, help="Keys that Podbay makes, with which sessions use Git over SSH."
)

OfProject = Annotated[str | None, typer.Option(help="For this project's deploy key, in place of your own.")]


@ssh_keys.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List your keys."""
    page = Client.signed_in().list_all("/me/ssh-keys", SshKeyOut)
    rows = ((each.name, each.fingerprint, age(each.used_at), each.id) for each in page.items)
    show(page, table(["NAME", "FINGERPRINT", "USED", "ID"], rows), as_json)


@ssh_keys.command()
def add(
    file: Annotated[
        typer.FileBinaryRead, typer.Argument(help="Such as ~/.ssh/id_ed25519.pub, or - for a pipe.")
    ],
    name: Annotated[str | None, typer.Option(help="By default, the key's comment.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add a public key."""
    read_public_key(text := _read_text(file))  # so that a private key never leaves this machine
    key = Client.signed_in().post("/me/ssh-keys", SshKeyOut, NewSshKey(key=text, name=name))
    show(key, f"Added {key.name} ({key.fingerprint}).", as_json)


@ssh_keys.command()
def remove(id: UUID, as_json: AsJson = False) -> None:
    """Remove a key. Connections that were opened with it close within seconds."""
    Client.signed_in().delete(f"/me/ssh-keys/{id}")
    show({"id": id, "removed": True}, "Removed the key.", as_json)


@git_keys.command()
def make(
    project: OfProject = None,
    known_hosts: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(
            help="A file of Git servers' host keys, or - for a pipe. It replaces those from before."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make the key unless it exists, and print its public half for your Git server."""
    client = Client.signed_in()
    body = GitKeyChange(known_hosts=read_known_hosts(_read_text(known_hosts)) if known_hosts else None)
    key = client.call("PUT", _git_key_path(client, project), GitKeyOut, body)
    show(key, key.public_key, as_json)


@git_keys.command()
def delete(project: OfProject = None, as_json: AsJson = False) -> None:
    """Delete the key. Sessions that are running still have it, so remove it from your Git server too."""
    client = Client.signed_in()
    client.delete(_git_key_path(client, project))
    show({"deleted": True}, "Deleted the key. Remove it from your Git server too.", as_json)


def _git_key_path(client: Client, project: str | None) -> str:
    return "/me/git-key" if project is None else f"{project_path(client, project)}/deploy-key"


def _read_text(file: typer.FileBinaryRead) -> str:
    """Read a file in whatever encoding, up to well past the longest that is taken."""
    return str(from_bytes(file.read(4 * MAX_KNOWN_HOSTS_LENGTH)).best())
