"""`podbay project` and `podbay secret`."""

import sys
from typing import Annotated, Literal

import typer

from podbay.cli.client import Client, given, segment
from podbay.cli.output import AsJson, age, show, table
from workspaces.wording import size

projects = typer.Typer(no_args_is_help=True, help="Share workspaces, jobs, secrets and /storage with others.")
secrets = typer.Typer(no_args_is_help=True, help="Variables for a project's sessions, and tokens for Git.")

Which = Annotated[str, typer.Argument(metavar="PROJECT", help="Its name or id.")]
InProject = Annotated[str | None, typer.Option(help="Its name or id; by default your personal one.")]


def _path(client: Client, project: str | None) -> str:
    if project is None:
        return "/projects/" + next(
            each["id"] for each in client.list_all("/projects")["items"] if each["personal"]
        )
    return f"/projects/{client.find('project', project, 'podbay project list')['id']}"


@projects.command("list")
def list_projects(as_json: AsJson = False) -> None:
    """List your projects."""
    page = Client.signed_in().list_all("/projects")
    rows = ((each["name"], each["role"], size(each["disk_bytes"]), each["id"]) for each in page["items"])
    show(page, table(["NAME", "ROLE", "STORAGE", "ID"], rows), as_json)


@projects.command()
def create(name: str, as_json: AsJson = False) -> None:
    """Create a project, with you as its owner."""
    project = Client.signed_in().call("POST", "/projects", {"name": name})
    show(project, f"Created {project['name']}.", as_json)


@projects.command()
def rename(project: Which, name: str, as_json: AsJson = False) -> None:
    """Rename a project."""
    client = Client.signed_in()
    renamed = client.call("PATCH", _path(client, project), {"name": name})
    show(renamed, f"Saved {renamed['name']}.", as_json)


@projects.command()
def members(project: Which, as_json: AsJson = False) -> None:
    """List a project's members."""
    client = Client.signed_in()
    page = client.list_all(f"{_path(client, project)}/members")
    show(
        page,
        table(["USERNAME", "ROLE"], ((each["username"], each["role"]) for each in page["items"])),
        as_json,
    )


@projects.command()
def add_member(
    project: Which,
    username: str,
    role: Annotated[
        Literal["viewer", "editor", "owner"], typer.Option(help="A viewer opens no session.")
    ] = "editor",
    as_json: AsJson = False,
) -> None:
    """Add a member, or change their role."""
    client = Client.signed_in()
    member = client.call("PUT", f"{_path(client, project)}/members/{segment(username)}", {"role": role})
    show(member, f"{member['username']} has the role {role}.", as_json)


@projects.command()
def remove_member(project: Which, username: str, as_json: AsJson = False) -> None:
    """Remove a member, or leave. Their sessions there stop."""
    client = Client.signed_in()
    client.call("DELETE", f"{_path(client, project)}/members/{segment(username)}")
    show({"username": username, "removed": True}, f"Removed {username}.", as_json)


@secrets.command("list")
def list_secrets(project: InProject = None, as_json: AsJson = False) -> None:
    """List the secrets' names."""
    client = Client.signed_in()
    page = client.list_all(f"{_path(client, project)}/secrets")
    rows = (
        (each["name"], each["git_url"], each["only_for"], age(each["changed_at"])) for each in page["items"]
    )
    show(page, table(["NAME", "GIT SERVER", "ONLY FOR", "AGE"], rows), as_json)


@secrets.command("set")
def set_secret(
    name: str,
    git_url: Annotated[
        str | None, typer.Option(help="A server to sign in to with it, such as github.com.")
    ] = None,
    git_username: Annotated[
        str | None, typer.Option(help="If that server wants one beside the token.")
    ] = None,
    project: InProject = None,
    as_json: AsJson = False,
) -> None:
    """Store a secret. Its value is asked for, or read from a pipe. Any editor's session can read it."""
    client = Client.signed_in()
    path = f"{_path(client, project)}/secrets/{segment(name)}"
    value = typer.prompt("Value", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.read()
    secret = client.call("PUT", path, given(value=value, git_url=git_url, git_username=git_username))
    show(secret, f"Stored {secret['name']}. Sessions get it from their next start.", as_json)


@secrets.command("delete")
def delete_secret(name: str, project: InProject = None, as_json: AsJson = False) -> None:
    """Delete a secret."""
    client = Client.signed_in()
    client.call("DELETE", f"{_path(client, project)}/secrets/{segment(name)}")
    show({"name": name, "deleted": True}, f"Deleted {name}.", as_json)
