"""`podbay job`, for people who are used to kubectl."""

import math
import re
import shlex
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from podbay.api.schemas.jobs import JobOut, NewRun, WorkerOut
from podbay.cli import archives
from podbay.cli.client import Client, page_of
from podbay.cli.lookup import find_by_name, find_job, workspace_path
from podbay.cli.options import InProject, MachineType, TimeLimit, WorkspaceName, seconds_in
from podbay.cli.output import AsJson, age, print_json, printable, show, table, timestamp, warn
from workspaces.errors import Conflict, Invalid, NotFound
from workspaces.wording import counted, duration, size

app = typer.Typer(no_args_is_help=True, help="Run IPUJob files, unattended notebooks and sweeps.")

KIND = "ipujob.graphcore.ai"
POLL_SECONDS = 0.5
TIMED_OUT = 124  # the status that timeout(1) gives
ESCAPE_SEQUENCE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")

JobName = Annotated[
    str, typer.Argument(metavar="NAME", help="A job's name or id, or a worker's name, such as JOB-worker-0.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check, and change nothing.")]


@dataclass(frozen=True)
class Target:
    """A job, or one worker of it."""

    job: JobOut
    worker: int | None = None

    @classmethod
    def find(cls, client: Client, name: str) -> "Target":
        """Find what a name means, with or without kubectl's prefix. A job's name outranks a worker's."""
        name = re.sub(rf"^(ipujobs?|{KIND}|pods?)/", "", name)
        as_worker = re.fullmatch(r"(.+)-(?:launcher|(?:worker|launcher)-(\d{1,4}))", name, re.ASCII)
        if as_worker and not find_by_name(client, "/jobs", "job", JobOut, name):
            job_name, number = as_worker[1], int(as_worker[2] or 0)
            if job := find_by_name(client, "/jobs", "job", JobOut, job_name):
                if number >= job.desired:
                    raise NotFound("worker")
                return cls(job, number)
        return cls(find_job(client, name))

    @property
    def path(self) -> str:
        job_path = f"/jobs/{self.job.id}"
        return job_path if self.worker is None else f"{job_path}/workers/{self.worker}"

    def fetch(self, client: Client) -> JobOut | WorkerOut:
        return client.get(self.path, JobOut) if self.worker is None else client.get(self.path, WorkerOut)


@app.command()
def create(
    file: Annotated[
        typer.FileBinaryRead, typer.Option("--filename", "-f", help="YAML or JSON; - reads a pipe.")
    ],
    project: InProject = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Create the jobs in a file. All are checked before any is created."""
    from workspaces.recipes.jobs import document

    texts = document.split(document.decode(file.read(document.MAX_BYTES + 1)))
    if not texts:
        raise Invalid("invalid_job", "The file is empty.", "Give one with an IPUJob in it.")
    client = Client.signed_in()
    jobs = [
        client.post_file("/jobs", JobOut, text.encode(), "application/yaml", project=project, dry_run=True)
        for text in texts
    ]
    if len({job.name for job in jobs}) < len(jobs):
        raise Conflict(
            "name_taken", "Two jobs in the file have the same name.", "Rename one, or use generateName."
        )
    for index, text in enumerate(texts):
        if not dry_run:
            jobs[index] = client.post_file(
                "/jobs", JobOut, text.encode(), "application/yaml", project=project
            )
        warn(jobs[index].warnings)
        if not as_json:
            print(f"{KIND}/{jobs[index].name} created{_dry_run_note(dry_run)}", flush=True)
    if as_json:
        print_json(jobs[0] if len(jobs) == 1 else page_of(jobs))


@app.command()
def run(
    workspace: WorkspaceName,
    path: Annotated[str, typer.Argument(help="A .ipynb, .py or .sh file in it.")],
    parameters: Annotated[
        list[str] | None, typer.Option("--parameter", "-p", help="As name=value; may be repeated.")
    ] = None,
    sweep: Annotated[
        list[str] | None,
        typer.Option("--sweep", "-s", help="As lr=0.1,0.01; may be repeated. Each combination runs."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The job's name.")] = None,
    machine_type: MachineType = None,
    time_limit: TimeLimit = None,
    as_json: AsJson = False,
) -> None:
    """Run a notebook or a script on a copy of a workspace: once, or as a sweep."""
    from workspaces.recipes.jobs.grids import read_sweep
    from workspaces.recipes.jobs.runs import read_parameters

    client = Client.signed_in()
    body = NewRun(
        path=path,
        parameters=read_parameters(parameters or [], path),
        sweep=read_sweep(sweep or [], path) or None,
        name=name,
        machine_type=machine_type,
        time_limit_seconds=seconds_in(time_limit),
    )
    job = client.post(f"{workspace_path(client, workspace)}/jobs", JobOut, body)
    warn(job.warnings)
    show(job, f"{KIND}/{job.name} created", as_json)


@app.command("list")
def list_jobs(as_json: AsJson = False) -> None:
    """List your projects' jobs."""
    page = Client.signed_in().list_all("/jobs", JobOut)
    rows = (
        (job.name, job.status, job.current, job.desired, job.last_message, age(job.created_at))
        for job in page.items
    )
    show(page, table(["NAME", "STATUS", "CURRENT", "DESIRED", "LASTMESSAGE", "AGE"], rows), as_json)


@app.command()
def workers(
    name: Annotated[str | None, typer.Argument(help="A job or a worker; by default all.")] = None,
    as_json: AsJson = False,
) -> None:
    """List workers."""
    client = Client.signed_in()
    if name:
        target = Target.find(client, name)
        found = [each for each in target.job.workers if target.worker in (None, each.number)]
    else:
        found = [each for job in client.list_all("/jobs", JobOut).items for each in job.workers]
    show(page_of(found), _worker_table(found), as_json)


@app.command()
def describe(name: JobName, as_json: AsJson = False) -> None:
    """Show all about a job or a worker."""
    client = Client.signed_in()
    target = Target.find(client, name)
    found, job = target.fetch(client), target.job
    share = counted(job.ipus, "simulated IPU"), counted(job.cores, "core"), size(job.memory_bytes)
    facts = {
        "Name": found.name,
        "Status": found.status,
        "Last message": found.last_message,
        "Exit code": found.exit_code,
        "Created": f"{timestamp(job.created_at)} by {job.owner}",
        "Image": job.image,
        "Commit": job.commit + (", with changes" if job.has_changes else ""),
        "Each worker": ", ".join(share),
        "Time limit": duration(job.time_limit_seconds),
        "Restart policy": job.restart_policy,
        "Clean-up policy": job.clean_pod_policy,
        "Command": shlex.join(job.command),
        "Outputs": ", ".join(found.outputs) if isinstance(found, WorkerOut) else "",
        "Page": job.console_url,
    }
    lines = [f"{title + ':':17}{value}" for title, value in facts.items() if value not in (None, "")]
    lines += [f"{'Warning:':17}{warning}" for warning in found.warnings]
    its_workers = found.workers if isinstance(found, JobOut) else [found]
    show(found, "\n".join([*lines, "", _worker_table(its_workers)]), as_json)


@app.command()
def logs(
    name: JobName,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it has ended.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a job's or a worker's output; or the log of its set-up, if its command never began."""
    client = Client.signed_in()
    texts = client.stream_text(f"{Target.find(client, name).path}/logs", follow=follow)
    if as_json:
        print_json({"name": name, "text": "".join(texts)})
        return
    for text in texts:
        # Carriage returns stay, so that a progress bar overwrites its line.
        pieces = ESCAPE_SEQUENCE.sub("", text).split("\r")
        print("\r".join(map(printable, pieces)), end="", flush=True)


@app.command()
def wait(
    name: JobName,
    timeout: Annotated[str | None, typer.Option(help="Such as 30m. Past it, the status is 124.")] = None,
    as_json: AsJson = False,
) -> None:
    """Wait until a job or a worker has ended, and exit with its status.

    A job's status is 0 if it has completed, and otherwise that of its first worker to fail, or 1.
    """
    client = Client.signed_in()
    target = Target.find(client, name)
    seconds = seconds_in(timeout)
    deadline = math.inf if seconds is None else time.monotonic() + seconds
    found = _latest(client, target)
    while found.status in ("Pending", "Running") and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        found = _latest(client, target)
    show(found, f"{found.name} {found.status}: {found.last_message}", as_json)
    if found.status == "Failed":
        sys.exit(found.exit_code or 1)
    sys.exit(0 if found.status == "Completed" else TIMED_OUT)


@app.command()
def outputs(
    name: JobName,
    folder: Annotated[
        Path, typer.Argument(help="Each worker's go in a folder of its name, below this.")
    ] = Path(),
    as_json: AsJson = False,
) -> None:
    """Fetch what was written to /outputs."""
    client = Client.signed_in()
    target = Target.find(client, name)
    saved = []
    archives.clean_up_on_signals()
    numbers = range(target.job.desired) if target.worker is None else [target.worker]
    for number in numbers:
        saved.append(folder / f"{target.job.name}-worker-{number}")
        with tempfile.TemporaryFile() as archive:
            client.download(f"{Target(target.job, number).path}/outputs", archive)
            archives.unpack_as(archive, saved[-1])
    show({"folders": list(map(str, saved))}, "\n".join(f"Saved {each}" for each in saved), as_json)


@app.command()
def delete(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Jobs or workers.")],
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Delete jobs, which ends their workers; or workers, which leaves their jobs."""
    client = Client.signed_in()
    targets = [Target.find(client, name) for name in dict.fromkeys(names)]
    found = [target.fetch(client).name for target in targets]
    for target, name in zip(targets, found, strict=True):
        if not dry_run:
            client.delete(target.path)
        if not as_json:
            kind = KIND if target.worker is None else "worker"
            print(f'{kind} "{name}" deleted{_dry_run_note(dry_run)}')
    if as_json:
        print_json({"names": found, "deleted": not dry_run})


def _latest(client: Client, target: Target) -> JobOut | WorkerOut:
    """Fetch the target afresh. For a worker that was cleaned up at its job's end, the job answers."""
    job = client.get(f"/jobs/{target.job.id}", JobOut)
    return next((each for each in job.workers if each.number == target.worker), job)


def _dry_run_note(dry_run: bool) -> str:
    return " (dry run)" if dry_run else ""


def _worker_table(found: Iterable[WorkerOut]) -> str:
    rows = ((each.name, each.status, each.restarts, each.host, age(each.created_at)) for each in found)
    return table(["NAME", "STATUS", "RESTARTS", "HOST", "AGE"], rows)
