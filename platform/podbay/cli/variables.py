"""`podbay secret` and `podbay variable`."""

import sys
from typing import Annotated

import typer

from podbay.api.schemas.projects import OwnSecretValue, SecretOut, SecretValue, VariableOut, VariableValue
from podbay.api.schemas.workspaces import ConsentOut
from podbay.cli.client import Client, path_segment
from podbay.cli.lookup import project_path, workspace_path
from podbay.cli.options import InProject, WorkspaceName
from podbay.cli.output import AsJson, age, show, table
from workspaces.errors import Invalid

secrets = typer.Typer(no_args_is_help=True, help="Variables that are never shown, and tokens for Git.")
variables = typer.Typer(no_args_is_help=True, help="Plain variables for a project's sessions.")

Own = Annotated[bool, typer.Option("--own", help="Your own, for all your workspaces, and not a project's.")]


@secrets.command("list")
def list_secrets(project: InProject = None, own: Own = False, as_json: AsJson = False) -> None:
    """List the secrets' names."""
    client = Client.signed_in()
    page = client.list_all(_secrets_path(client, project, own), SecretOut)
    rows = (
        (each.name, each.git_url, each.only_for, age(each.changed_at), "yes" if each.for_participants else "")
        for each in page.items
    )
    show(page, table(["NAME", "GIT SERVER", "ONLY FOR", "AGE", "PARTICIPANTS"], rows), as_json)


@secrets.command("set")
def set_secret(
    name: str,
    git_url: Annotated[
        str | None, typer.Option(help="A server to sign in to with it, such as github.com.")
    ] = None,
    git_username: Annotated[
        str | None, typer.Option(help="If that server wants one beside the token.")
    ] = None,
    for_participants: Annotated[
        bool, typer.Option("--for-participants", help="The project's participants get it too.")
    ] = False,
    project: InProject = None,
    own: Own = False,
    as_json: AsJson = False,
) -> None:
    """Store a secret. Its value is asked for, or read from a pipe. Editors can read a project's."""
    client = Client.signed_in()
    path = f"{_secrets_path(client, project, own, for_participants)}/{path_segment(name)}"
    value = typer.prompt("Value", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.read()
    body = OwnSecretValue(value=value, git_url=git_url, git_username=git_username)
    if for_participants:
        body = SecretValue(**body.given(), for_participants=True)
    secret = client.call("PUT", path, SecretOut, body)
    show(secret, f"Stored {secret.name}. Sessions get it from their next start.", as_json)


@secrets.command("delete")
def delete_secret(name: str, project: InProject = None, own: Own = False, as_json: AsJson = False) -> None:
    """Delete a secret."""
    client = Client.signed_in()
    client.delete(f"{_secrets_path(client, project, own)}/{path_segment(name)}")
    show({"name": name, "deleted": True}, f"Deleted {name}.", as_json)


@secrets.command()
def allow(workspace: WorkspaceName, as_json: AsJson = False) -> None:
    """Let your own secrets into a workspace. Its packages and scripts can then read them."""
    client = Client.signed_in()
    consent = client.call("PUT", f"{workspace_path(client, workspace)}/own-secrets", ConsentOut)
    show(consent, "Your sessions there get your own secrets from their next start.", as_json)


@secrets.command()
def withhold(workspace: WorkspaceName, as_json: AsJson = False) -> None:
    """Keep your own secrets out of a workspace."""
    client = Client.signed_in()
    consent = client.call("DELETE", f"{workspace_path(client, workspace)}/own-secrets", ConsentOut)
    show(consent, "Your sessions there get none of your own secrets from their next start.", as_json)


@variables.command("list")
def list_variables(project: InProject = None, as_json: AsJson = False) -> None:
    """List the variables, with their values."""
    client = Client.signed_in()
    page = client.list_all(f"{project_path(client, project)}/variables", VariableOut)
    show(page, table(["NAME", "VALUE"], ((each.name, each.value) for each in page.items)), as_json)


@variables.command("set")
def set_variable(name: str, value: str, project: InProject = None, as_json: AsJson = False) -> None:
    """Store a variable. Every member can read it, and no log masks it."""
    client = Client.signed_in()
    path = f"{project_path(client, project)}/variables/{path_segment(name)}"
    variable = client.call("PUT", path, VariableOut, VariableValue(value=value))
    show(variable, f"Stored {variable.name}. Sessions get it from their next start.", as_json)


@variables.command("delete")
def delete_variable(name: str, project: InProject = None, as_json: AsJson = False) -> None:
    """Delete a variable."""
    client = Client.signed_in()
    client.delete(f"{project_path(client, project)}/variables/{path_segment(name)}")
    show({"name": name, "deleted": True}, f"Deleted {name}.", as_json)


def _secrets_path(client: Client, project: str | None, own: bool, for_participants: bool = False) -> str:
    if own and (project is not None or for_participants):
        raise Invalid(
            "invalid_request", "Your own secret is of no project.", "Leave --own out, or the other."
        )
    return "/me/secrets" if own else f"{project_path(client, project)}/secrets"
