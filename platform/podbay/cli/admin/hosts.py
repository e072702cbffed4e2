from typing import Annotated

import typer

from podbay.cli.admin.common import Reason, call, group, list_all, short_time, show_table
from podbay.cli.client import Json, given, segment
from podbay.cli.output import AsJson, errors, show, table
from workspaces.wording import counted

app = group("The machines that run sessions.")


@app.command("list")
def list_hosts(as_json: AsJson = False) -> None:
    """List the hosts."""

    def row(host: Json) -> list[object]:
        counts = [_free(host), host["live_sessions"], len(host["notices"])]
        return [host["name"], host["state"], *counts, host["storage_pool"], short_time(host["seen_at"])]

    headings = ["NAME", "STATE", "IPUS FREE", "SESSIONS", "NOTICES", "STORAGE POOL", "LAST SEEN"]
    show_table(list_all("/hosts"), headings, row, as_json)


@app.command("show")
def show_host(name: str, as_json: AsJson = False) -> None:
    """Show a host's notices, and who holds each IPU."""
    host = call("GET", _path(name))
    pod = ([ipu["number"], ipu["status"], ipu["user"], ipu["session_id"]] for ipu in host["pod"])
    lines = [
        f"{name} is {host['state']}. IPUs free: {_free(host)}.",
        *(f"Notice: {notice}" for notice in host["notices"]),
        table(["IPU", "STATUS", "USER", "SESSION"], pod),
    ]
    show(host, "\n".join(lines), as_json)


@app.command()
def add(name: str, as_json: AsJson = False) -> None:
    """Add a host, and print the command that joins it."""
    _show_command(call("POST", "/hosts", {"name": name}), as_json)


@app.command()
def replace_token(name: str, as_json: AsJson = False) -> None:
    """Give a host a new token. The old one stops working."""
    _show_command(call("POST", f"{_path(name)}/token"), as_json)


@app.command()
def revoke_token(name: str, as_json: AsJson = False) -> None:
    """Shut a host out. Its sessions run on until their deadlines."""
    call("DELETE", f"{_path(name)}/token")
    show(call("GET", _path(name)), f"Revoked the token of {name}.", as_json)


@app.command()
def cordon(name: str, as_json: AsJson = False) -> None:
    """Send no new session to a host."""
    show(call("POST", f"{_path(name)}/cordon"), f"{name} takes no new sessions.", as_json)


@app.command()
def uncordon(name: str, as_json: AsJson = False) -> None:
    """Put a cordoned or drained host back in service."""
    host = call("POST", f"{_path(name)}/uncordon")
    show(host, f"{name} is {host['state']}.", as_json)


@app.command()
def drain(name: str, reason: Reason = None, as_json: AsJson = False) -> None:
    """Cordon a host and stop its sessions."""
    host = call("POST", f"{_path(name)}/drain", given(reason=reason))
    show(host, f"{name} is draining, with {counted(host['live_sessions'], 'session')} left.", as_json)


@app.command()
def remove(
    name: str,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: AsJson = False,
) -> None:
    """Take an empty or silent host out of the fleet, and free all that it held."""
    pool = call("GET", _path(name))["storage_pool"]
    if not yes:
        stored = call("GET", "/workspaces", storage_pool=pool, limit=1)["count"] if pool else 0
        question = f"Remove {name}? Its storage pool holds {counted(stored, 'workspace')}."
        typer.confirm(question, abort=True, err=True)
    call("DELETE", _path(name))
    show({"name": name, "removed": True}, f"Removed {name}.", as_json)


def _path(name: str) -> str:
    return f"/hosts/{segment(name)}"


def _free(host: Json) -> str:
    return f"{host['ipus_free']}/{host['ipus_total']}{' simulated' if host['simulated'] else ''}"


def _show_command(host: Json, as_json: bool) -> None:
    if not as_json:
        errors.print(
            "Run this on the machine, adding --address with the address at which the gateway reaches it. "
            "The token is not shown again."
        )
    show(host, host["command"], as_json)
