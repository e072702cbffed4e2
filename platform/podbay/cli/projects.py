"""`podbay project` and `podbay secret`."""

import sys
from typing import Annotated, Literal

import typer

from podbay.api.schemas.projects import MemberOut, MemberRole, ProjectName, ProjectOut, SecretOut, SecretValue
from podbay.cli.client import Client, path_segment
from podbay.cli.lookup import find_project
from podbay.cli.options import InProject
from podbay.cli.output import AsJson, age, show, table
from workspaces.wording import size

projects = typer.Typer(no_args_is_help=True, help="Share workspaces, jobs, secrets and /storage with others.")
secrets = typer.Typer(no_args_is_help=True, help="Variables for a project's sessions, and tokens for Git.")

Project = Annotated[str, typer.Argument(metavar="PROJECT", help="Its name or id.")]


def _project_path(client: Client, project: str | None) -> str:
    """The API's path for the named project, or for the caller's personal one."""
    if project is not None:
        return f"/projects/{find_project(client, project).id}"
    personal = next(each for each in client.list_all("/projects", ProjectOut).items if each.personal)
    return f"/projects/{personal.id}"


@projects.command("list")
def list_projects(as_json: AsJson = False) -> None:
    """List your projects."""
    page = Client.signed_in().list_all("/projects", ProjectOut)
    rows = ((each.name, each.role, size(each.disk_bytes), each.id) for each in page.items)
    show(page, table(["NAME", "ROLE", "STORAGE", "ID"], rows), as_json)


@projects.command()
def create(name: str, as_json: AsJson = False) -> None:
    """Create a project, with you as its owner."""
    project = Client.signed_in().post("/projects", ProjectOut, ProjectName(name=name))
    show(project, f"Created {project.name}.", as_json)


@projects.command()
def rename(project: Project, name: str, as_json: AsJson = False) -> None:
    """Rename a project."""
    client = Client.signed_in()
    renamed = client.call("PATCH", _project_path(client, project), ProjectOut, ProjectName(name=name))
    show(renamed, f"Saved {renamed.name}.", as_json)


@projects.command()
def members(project: Project, as_json: AsJson = False) -> None:
    """List a project's members."""
    client = Client.signed_in()
    page = client.list_all(f"{_project_path(client, project)}/members", MemberOut)
    rows = ((each.username, each.role) for each in page.items)
    show(page, table(["USERNAME", "ROLE"], rows), as_json)


@projects.command()
def add_member(
    project: Project,
    username: str,
    role: Annotated[
        Literal["viewer", "editor", "owner"], typer.Option(help="A viewer opens no session.")
    ] = "editor",
    as_json: AsJson = False,
) -> None:
    """Add a member, or change their role."""
    client = Client.signed_in()
    path = f"{_project_path(client, project)}/members/{path_segment(username)}"
    member = client.call("PUT", path, MemberOut, MemberRole(role=role))
    show(member, f"{member.username} has the role {role}.", as_json)


@projects.command()
def remove_member(project: Project, username: str, as_json: AsJson = False) -> None:
    """Remove a member, or leave. Their sessions there stop."""
    client = Client.signed_in()
    client.delete(f"{_project_path(client, project)}/members/{path_segment(username)}")
    show({"username": username, "removed": True}, f"Removed {username}.", as_json)


@secrets.command("list")
def list_secrets(project: InProject = None, as_json: AsJson = False) -> None:
    """List the secrets' names."""
    client = Client.signed_in()
    page = client.list_all(f"{_project_path(client, project)}/secrets", SecretOut)
    rows = ((each.name, each.git_url, each.only_for, age(each.changed_at)) for each in page.items)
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
    path = f"{_project_path(client, project)}/secrets/{path_segment(name)}"
    value = typer.prompt("Value", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.read()
    body = SecretValue(value=value, git_url=git_url, git_username=git_username)
    secret = client.call("PUT", path, SecretOut, body)
    show(secret, f"Stored {secret.name}. Sessions get it from their next start.", as_json)


@secrets.command("delete")
def delete_secret(name: str, project: InProject = None, as_json: AsJson = False) -> None:
    """Delete a secret."""
    client = Client.signed_in()
    client.delete(f"{_project_path(client, project)}/secrets/{path_segment(name)}")
    show({"name": name, "deleted": True}, f"Deleted {name}.", as_json)
