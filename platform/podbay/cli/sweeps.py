"""The commands of `podbay job` that compare a job's runs, and run them again."""

import sys
from typing import Annotated

import typer

from podbay.api.schemas.jobs import JobOut, WorkerOut
from podbay.cli.client import Client
from podbay.cli.files import show_path
from podbay.cli.jobs import KIND, JobName, Target
from podbay.cli.lookup import find_job
from podbay.cli.output import AsJson, printable, show, table
from workspaces.errors import Conflict

app = typer.Typer()

Job = Annotated[str, typer.Argument(metavar="JOB", help="Its name or id.")]


@app.command()
def runs(
    job: Job,
    sort: Annotated[
        str | None, typer.Option(help="A metric, as in loss; or --sort=-accuracy for largest first.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    as_json: AsJson = False,
) -> None:
    """List a job's runs, with their parameters and their last metrics."""
    client = Client.signed_in()
    found = find_job(client, job)
    if as_csv:
        _print_csv(client.get_text(f"/jobs/{found.id}/runs.csv", sort=sort))
        return
    page = client.list_all(f"/jobs/{found.id}/workers", WorkerOut, sort=sort)
    metrics = sorted({name for each in page.items for name in each.metrics})
    rows = (
        [
            each.name,
            each.status,
            *(each.parameters[name] for name in found.sweep),
            *(_cell(each, name) for name in metrics),
        ]
        for each in page.items
    )
    show(page, table(["NAME", "STATUS", *found.sweep, *metrics], rows), as_json)


@app.command()
def curves(job: Job) -> None:
    """Print the course of every run's metrics, as CSV."""
    client = Client.signed_in()
    _print_csv(client.get_text(f"/jobs/{find_job(client, job).id}/curves.csv"))


@app.command()
def files(
    name: JobName,
    path: Annotated[str, typer.Argument(help="Of a folder or a file, below /outputs.")] = "",
    as_json: AsJson = False,
) -> None:
    """List a folder of a worker's outputs, or print a file."""
    client = Client.signed_in()
    target = Target.find(client, name)
    if target.worker is None and target.job.desired > 1:
        raise Conflict(
            "several_workers",
            "Each worker has its own outputs.",
            f"Name one, as in {target.job.name}-worker-0.",
        )
    show_path(client, Target(target.job, target.worker or 0).path, path.removeprefix("/outputs"), as_json)


@app.command()
def retry(job: Job, as_json: AsJson = False) -> None:
    """Run a sweep's failed runs again."""
    client = Client.signed_in()
    found = client.post(f"/jobs/{find_job(client, job).id}/retry", JobOut)
    show(found, f"{KIND}/{found.name} retried", as_json)


@app.command()
def rerun(job: Job, as_json: AsJson = False) -> None:
    """Create a sweep with another's values, files, packages and image."""
    client = Client.signed_in()
    made = client.post(f"/jobs/{find_job(client, job).id}/rerun", JobOut)
    show(made, f"{KIND}/{made.name} created", as_json)


def _cell(worker: WorkerOut, metric: str) -> str:
    if metric not in worker.metrics:
        return ""
    return "NaN" if (value := worker.metrics[metric]) is None else f"{value:.6g}"


def _print_csv(text: str) -> None:
    sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
