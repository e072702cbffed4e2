"""`podbay admin hosts`."""

import typer

from podbay.api.schemas.admin import Reason, StoredWorkspace
from podbay.api.schemas.hosts import HostOut, JoiningHost, NewHost
from podbay.cli.admin.common import ReasonText, admin_api, command_group, show_table
from podbay.cli.client import path_segment
from podbay.cli.options import Yes
from podbay.cli.output import AsJson, errors, show, table, timestamp
from workspaces.wording import counted

app = command_group("The machines that run sessions.")


@app.command("list")
def list_hosts(as_json: AsJson = False) -> None:
    """List the hosts."""

    def row(host: HostOut) -> list[object]:
        counts = [_free(host), host.live_sessions, len(host.notices)]
        return [host.name, host.state, *counts, host.storage_pool, timestamp(host.seen_at)]

    headings = ["NAME", "STATE", "IPUS FREE", "SESSIONS", "NOTICES", "STORAGE POOL", "LAST SEEN"]
    show_table(admin_api().list_all("/hosts", HostOut), headings, row, as_json)


@app.command("show")
def show_host(name: str, as_json: AsJson = False) -> None:
    """Show a host's notices, and who holds each IPU."""
    host = admin_api().get(_path(name), HostOut)
    pod = ([ipu.number, ipu.status, ipu.user, ipu.session_id] for ipu in host.pod)
    lines = [
        f"{name} is {host.state}. IPUs free: {_free(host)}.",
        *(f"Notice: {notice}" for notice in host.notices),
        table(["IPU", "STATUS", "USER", "SESSION"], pod),
    ]
    show(host, "\n".join(lines), as_json)


@app.command()
def add(name: str, as_json: AsJson = False) -> None:
    """Add a host, and print the command that joins it."""
    _show_command(admin_api().post("/hosts", JoiningHost, NewHost(name=name)), as_json)


@app.command()
def replace_token(name: str, as_json: AsJson = False) -> None:
    """Give a host a new token. The old one stops working."""
    _show_command(admin_api().post(f"{_path(name)}/token", JoiningHost), as_json)


@app.command()
def revoke_token(name: str, as_json: AsJson = False) -> None:
    """Shut a host out. Its sessions run on until their deadlines."""
    admin_api().delete(f"{_path(name)}/token")
    show(admin_api().get(_path(name), HostOut), f"Revoked the token of {name}.", as_json)


@app.command()
def cordon(name: str, as_json: AsJson = False) -> None:
    """Send no new session to a host."""
    show(admin_api().post(f"{_path(name)}/cordon", HostOut), f"{name} takes no new sessions.", as_json)


@app.command()
def uncordon(name: str, as_json: AsJson = False) -> None:
    """Put a cordoned or drained host back in service."""
    host = admin_api().post(f"{_path(name)}/uncordon", HostOut)
    show(host, f"{name} is {host.state}.", as_json)


@app.command()
def drain(name: str, reason: ReasonText = None, as_json: AsJson = False) -> None:
    """Cordon a host and stop its sessions."""
    host = admin_api().post(f"{_path(name)}/drain", HostOut, Reason(reason=reason))
    show(host, f"{name} is draining, with {counted(host.live_sessions, 'session')} left.", as_json)


@app.command()
def remove(
    name: str,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Take an empty or silent host out of the fleet, and free all that it held.

    This is your word that the machine is gone: one that is only cut off runs on until its deadlines.
    """
    pool = admin_api().get(_path(name), HostOut).storage_pool
    if not yes:
        stored = (
            admin_api().list_page("/workspaces", StoredWorkspace, storage_pool=pool, limit=1).count
            if pool
            else 0
        )
        question = f"Remove {name}? Its storage pool holds {counted(stored, 'workspace')}."
        typer.confirm(question, abort=True, err=True)
    admin_api().delete(_path(name))
    show({"name": name, "removed": True}, f"Removed {name}.", as_json)


def _path(name: str) -> str:
    return f"/hosts/{path_segment(name)}"


def _free(host: HostOut) -> str:
    free = f"{host.ipus_free}/{host.ipus_total}"
    return f"{free} simulated" if host.simulated else free


def _show_command(host: JoiningHost, as_json: bool) -> None:
    if not as_json:
        errors.print(
            "Run this on the machine, adding --address with the address at which the gateway reaches it. "
            "The token is not shown again."
        )
    show(host, host.command or "", as_json)
