"""`podbay admin`: the administrators' commands, over the API."""

import typer

from podbay.cli.admin import catalog, hosts, quotas, reports, reservations, sessions, storage, users

app = typer.Typer(no_args_is_help=True, help="Run the fleet. Needs an administrator's token.")
app.add_typer(hosts.app, name="hosts")
app.add_typer(reservations.maintenance, name="maintenance")
app.add_typer(reservations.reservations, name="reservations")
app.add_typer(sessions.app, name="sessions")
app.add_typer(users.app, name="users")
app.add_typer(quotas.app, name="projects")
app.add_typer(storage.app, name="workspaces")
app.add_typer(catalog.machine_types, name="machine-types")
app.add_typer(catalog.images, name="images")
app.add_typer(catalog.gallery, name="gallery")
app.add_typer(reports.app)
