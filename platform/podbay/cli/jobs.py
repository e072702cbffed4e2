"""`podbay job`, for people who are used to kubectl."""

import re
import shlex
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from podbay.cli import archives
from podbay.cli.client import Client, Json, given
from podbay.cli.output import AsJson, age, printable, show, table, warn
from podbay.cli.workspaces import MachineType, TimeLimit, path_of, seconds_in
from podbay.cli.workspaces import Which as WhichWorkspace
from workspaces.errors import Conflict, Invalid, NotFound
from workspaces.wording import counted, duration, size

app = typer.Typer(no_args_is_help=True, help="Run IPUJob files and unattended notebooks.")

KIND = "ipujob.graphcore.ai"
WAIT_LOOK_SECONDS = 0.5

Which = Annotated[str, typer.Argument(metavar="NAME", help="A job's name or id, or a worker's name.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check, and change nothing.")]


@dataclass(frozen=True)
class Target:
    job: Json
    worker: int | None = None

    @classmethod
    def named(cls, client: Client, name: str) -> "Target":
        name = re.sub(rf"^(ipujobs?|{KIND}|pods?)/", "", name)
        worker = re.fullmatch(r"(.+)-worker-(\d{1,4})", name, re.ASCII)
        if (
            worker
            and not client.named("/jobs", "job", name)
            and (job := client.named("/jobs", "job", worker[1]))
        ):
            if int(worker[2]) >= job["desired"]:
                raise NotFound("worker")
            return cls(job, int(worker[2]))
        return cls(client.find("job", name, "podbay job list"))

    @property
    def path(self) -> str:
        return f"/jobs/{self.job['id']}" + ("" if self.worker is None else f"/workers/{self.worker}")


@app.command()
def create(
    file: Annotated[
        typer.FileBinaryRead, typer.Option("--filename", "-f", help="YAML or JSON; - reads a pipe.")
    ],
    project: Annotated[str | None, typer.Option(help="Its name or id.")] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Create the jobs in a file. All are checked before any is created."""
    from workspaces.recipes.jobs import document

    texts = document.split(document.decode(file.read(document.MAX_BYTES + 1)))
    if not texts:
        raise Invalid("invalid_job", "The file is empty.", "Give one with an IPUJob in it.")
    client = Client.signed_in()
    jobs = [client.send_yaml("/jobs", text, project=project, dry_run=True) for text in texts]
    if len({job["name"] for job in jobs}) < len(jobs):
        raise Conflict(
            "name_taken", "Two jobs in the file have the same name.", "Rename one, or use generateName."
        )
    for index, text in enumerate(texts):
        if not dry_run:
            jobs[index] = client.send_yaml("/jobs", text, project=project)
        _announce(jobs[index], "created" + " (dry run)" * dry_run, as_json)
    if as_json:
        show(jobs[0] if len(jobs) == 1 else {"items": jobs, "count": len(jobs)}, "", as_json)


@app.command()
def run(
    workspace: WhichWorkspace,
    path: Annotated[str, typer.Argument(help="A .ipynb, .py or .sh file in it.")],
    parameters: Annotated[
        list[str] | None, typer.Option("--parameter", "-p", help="As name=value; may be repeated.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The job's name.")] = None,
    machine_type: MachineType = None,
    time_limit: TimeLimit = None,
    as_json: AsJson = False,
) -> None:
    """Run a notebook or a script on a copy of a workspace."""
    from workspaces.recipes.jobs.runs import read_parameters

    client = Client.signed_in()
    body = given(
        path=path,
        parameters=read_parameters(parameters or [], path),
        name=name,
        machine_type=machine_type,
        time_limit_seconds=seconds_in(time_limit),
    )
    job = client.call("POST", f"{path_of(client, workspace)}/jobs", body)
    warn(job["warnings"])
    show(job, f"{KIND}/{job['name']} created", as_json)


@app.command("list")
def list_jobs(as_json: AsJson = False) -> None:
    """List your projects' jobs."""
    page = Client.signed_in().list_all("/jobs")
    rows = (
        (
            job["name"],
            job["status"],
            job["current"],
            job["desired"],
            job["last_message"],
            age(job["created_at"]),
        )
        for job in page["items"]
    )
    show(page, table(["NAME", "STATUS", "CURRENT", "DESIRED", "LASTMESSAGE", "AGE"], rows), as_json)


@app.command()
def workers(
    name: Annotated[str | None, typer.Argument(help="A job or a worker; by default all.")] = None,
    as_json: AsJson = False,
) -> None:
    """List workers."""
    client = Client.signed_in()
    targets = [Target.named(client, name)] if name else map(Target, client.list_all("/jobs")["items"])
    found = [
        each
        for target in targets
        for each in target.job["workers"]
        if target.worker in (None, each["number"])
    ]
    show({"items": found, "count": len(found)}, _worker_table(found), as_json)


@app.command()
def describe(name: Which, as_json: AsJson = False) -> None:
    """Show all about a job or a worker."""
    client = Client.signed_in()
    target = Target.named(client, name)
    found, job = client.call("GET", target.path), target.job
    share = counted(job["ipus"], "simulated IPU"), counted(job["cores"], "core"), size(job["memory_bytes"])
    facts = {
        "Name": found["name"],
        "Status": found["status"],
        "Last message": found["last_message"],
        "Exit code": found["exit_code"],
        "Created": f"{job['created_at'][:19]}Z by {job['owner']}",
        "Image": job["image"],
        "Each worker": ", ".join(share),
        "Time limit": duration(job["time_limit_seconds"]),
        "Restart policy": job["restart_policy"],
        "Clean-up policy": job["clean_pod_policy"],
        "Command": shlex.join(job["command"]),
        "Outputs": ", ".join(found.get("outputs", [])),
        "Page": job["console_url"],
    }
    lines = [f"{title + ':':17}{value}" for title, value in facts.items() if value not in (None, "")]
    lines += [f"{'Warning:':17}{warning}" for warning in found["warnings"]]
    show(found, "\n".join([*lines, "", _worker_table(found.get("workers", [found]))]), as_json)


@app.command()
def logs(
    name: Which,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it has ended.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print what a job or a worker has printed."""
    client = Client.signed_in()
    texts = client.stream_text(f"{Target.named(client, name).path}/logs", follow=follow)
    if as_json:
        return show({"name": name, "text": "".join(texts)}, "", as_json)
    for text in texts:
        # Carriage returns stay, so that a progress bar overwrites its line.
        print(
            "\r".join(map(printable, re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", text).split("\r"))),
            end="",
            flush=True,
        )
    return None


@app.command()
def wait(
    name: Which,
    timeout: Annotated[str | None, typer.Option(help="Such as 30m. Past it, the status is 124.")] = None,
    as_json: AsJson = False,
) -> None:
    """Wait until a job or a worker has ended, and exit with its status."""
    client = Client.signed_in()
    target = Target.named(client, name)
    limit = time.monotonic() + (float("inf") if (seconds := seconds_in(timeout)) is None else seconds)
    while (found := _latest(client, target))["status"] in ("Pending", "Running") and time.monotonic() < limit:
        time.sleep(WAIT_LOOK_SECONDS)
    show(found, f"{found['name']} {found['status']}: {found['last_message']}", as_json)
    sys.exit({"Completed": 0, "Failed": found["exit_code"] or 1}.get(found["status"], 124))


@app.command()
def outputs(
    name: Which,
    folder: Annotated[
        Path, typer.Argument(help="Each worker's go in a folder of its name, below this.")
    ] = Path(),
    as_json: AsJson = False,
) -> None:
    """Fetch what was written to /outputs."""
    client = Client.signed_in()
    target = Target.named(client, name)
    saved = []
    archives.clean_up_on_signals()
    for number in range(target.job["desired"]) if target.worker is None else [target.worker]:
        saved.append(folder / f"{target.job['name']}-worker-{number}")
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
    targets = [Target.named(client, name) for name in dict.fromkeys(names)]
    found = [client.call("GET", target.path)["name"] for target in targets]
    for target, name in zip(targets, found, strict=True):
        if not dry_run:
            client.call("DELETE", target.path)
        if not as_json:
            print(f'{KIND if target.worker is None else "worker"} "{name}" deleted{" (dry run)" * dry_run}')
    if as_json:
        show({"names": found, "deleted": not dry_run}, "", as_json)


def _latest(client: Client, target: Target) -> Json:
    """A worker that was cleaned up has gone with its job's end, so then the job answers for it."""
    job = client.call("GET", Target(target.job).path)
    return next((each for each in job["workers"] if each["number"] == target.worker), job)


def _announce(job: Json, verb: str, as_json: bool) -> None:
    warn(job["warnings"])
    if not as_json:
        print(f"{KIND}/{job['name']} {verb}", flush=True)


def _worker_table(found: list[Json]) -> str:
    rows = (
        (each["name"], each["status"], each["restarts"], each["host"], age(each["created_at"]))
        for each in found
    )
    return table(["NAME", "STATUS", "RESTARTS", "HOST", "AGE"], rows)
