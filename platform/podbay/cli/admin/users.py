"""`podbay admin users`."""

from typing import Annotated, Literal

import typer

from podbay.api.schemas.accounts import NewUser, SignInLink, UserChange, UserOut
from podbay.api.schemas.admin import Reason
from podbay.cli.admin import quotas
from podbay.cli.admin.common import ReasonText, admin_api, command_group, show_table
from podbay.cli.admin.quotas import Amount
from podbay.cli.options import Yes
from podbay.cli.output import AsJson, show, timestamp
from workspaces.errors import Refusal

app = command_group("Accounts.")


@app.command("list")
def list_users(
    status: Literal["active", "pending", "suspended"] | None = None,
    search: Annotated[str | None, typer.Option(help="Part of a username or an email address.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the accounts."""

    def row(user: UserOut) -> list[object]:
        return [
            user.username,
            user.status,
            _role(user),
            user.email,
            timestamp(user.signed_in_at),
        ]

    page = admin_api().list_all("/users", UserOut, status=status, search=search)
    show_table(page, ["USERNAME", "STATUS", "ROLE", "EMAIL", "SIGNED IN"], row, as_json)


@app.command()
def create(
    username: str,
    email: str | None = None,
    admin: Annotated[bool, typer.Option("--admin", help="Make them an administrator.")] = False,
    as_json: AsJson = False,
) -> None:
    """Create an account, and print a link that signs its owner in once."""
    user = admin_api().post("/users", UserOut, NewUser(username=username, email=email, is_admin=admin))
    link = admin_api().post(f"/users/{user.id}/sign-in-link", SignInLink).url
    show(
        {**dict(user), "sign_in_link": link},
        f"Created {user.username}. This signs them in once: {link}",
        as_json,
    )


@app.command()
def approve(username: str, as_json: AsJson = False) -> None:
    """Let in somebody who has signed up."""
    _show(admin_api().post(f"{_path(username)}/approve", UserOut), as_json)


@app.command()
def suspend(username: str, reason: ReasonText = None, as_json: AsJson = False) -> None:
    """Shut somebody out and stop their sessions. Their files are kept.

    For an account that waits for approval, this turns it down.
    """
    _show(admin_api().post(f"{_path(username)}/suspend", UserOut, Reason(reason=reason)), as_json)


@app.command()
def delete(
    username: str,
    hand_over_to: Annotated[
        str | None, typer.Option(help="Who gets the projects that have no other owner.")
    ] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete an account. Its work goes to each project's other owner, to --hand-over-to, or to the trash."""
    path = _path(username)
    if not yes:
        typer.confirm(
            f"Delete {username}, with their tokens, secrets and home folders?", abort=True, err=True
        )
    admin_api().delete(path, hand_over_to=hand_over_to)
    show({"username": username, "deleted": True}, f"Deleted {username}.", as_json)


@app.command()
def reinstate(username: str, as_json: AsJson = False) -> None:
    """End a suspension, and give back all access."""
    _show(admin_api().post(f"{_path(username)}/reinstate", UserOut), as_json)


@app.command()
def promote(username: str, as_json: AsJson = False) -> None:
    """Make somebody an administrator."""
    _show(admin_api().call("PATCH", _path(username), UserOut, UserChange(is_admin=True)), as_json)


@app.command()
def demote(username: str, as_json: AsJson = False) -> None:
    """Make an administrator an ordinary user."""
    _show(admin_api().call("PATCH", _path(username), UserOut, UserChange(is_admin=False)), as_json)


@app.command()
def sign_in_link(username: str, as_json: AsJson = False) -> None:
    """Print a link that signs somebody in once, within three days."""
    link = admin_api().post(f"{_path(username)}/sign-in-link", SignInLink)
    show(link, link.url, as_json)


@app.command()
def quota(
    username: str,
    ipus: Amount = None,
    ipu_hours: Amount = None,
    workspaces: Amount = None,
    disk_gib: Amount = None,
    as_json: AsJson = False,
) -> None:
    """Show somebody's quota, or change it."""
    quotas.show_or_change(_path(username), ipus, ipu_hours, workspaces, disk_gib, as_json)


def _path(username: str) -> str:
    """The API's path for the account with this username."""
    if username and (found := admin_api().list_page("/users", UserOut, username=username).items):
        return f"/users/{found[0].id}"
    raise Refusal("not_found", f"There is no account called {username}.", "See podbay admin users list.")


def _role(user: UserOut) -> str:
    return "administrator" if user.is_admin else "user"


def _show(user: UserOut, as_json: bool) -> None:
    show(user, f"The {_role(user)} {user.username} is {user.status}.", as_json)
