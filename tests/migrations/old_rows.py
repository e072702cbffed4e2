"""Fills an empty database as release 0.1.0 would have, migrates it, and prints what became of the rows.

It runs in a process of its own, as the tests' database has been migrated already.
"""

import json
from datetime import UTC, datetime, timedelta

from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from podbay.services.boot import setup_django
from podbay.settings.config import config

RELEASE = [("workspaces", "0004_projects_and_jobs"), ("accounts", "0004_subjects_with_issuers")]
NOW = datetime.now(UTC)


class OldRows:
    def __init__(self):
        executor = MigrationExecutor(connection)
        executor.migrate(RELEASE)
        self.apps = executor.loader.project_state(RELEASE).apps
        users = self.apps.get_model("accounts", "User").objects
        self.owner, self.other = users.create(username="owner"), users.create(username="other")
        self.host = self.add("Host", name="pod16", ipus=16, cores=64, memory_bytes=2**38, storage_pool="pool")

    def add(self, model, **fields):
        return self.apps.get_model("workspaces", model).objects.create(**fields)

    def project(self, name, **roles):
        project = self.add("Project", name=name)
        for user, role in {"owner": "owner", **roles}.items():
            self.add("Membership", project=project, user=getattr(self, user), role=role)
        return project

    def workspace(self, name, project, **fields):
        recipe = {"image_id": "pytorch", "machine_type_id": "IPUx4", "time_limit_seconds": 7200}
        return self.add("Workspace", name=name, project=project, owner=self.owner, **recipe, **fields)

    def session(self, workspace, **fields):
        share = {"machine_type": "IPUx4", "ipu_count": 4, "cores": 8, "memory_bytes": 2**30}
        fields = {**share, "time_limit_seconds": 3600, **fields}
        return self.add("Session", workspace=workspace, user=self.owner, **fields)

    def add_homes(self):
        alone, left = self.project("Alone"), self.project("Left")
        self.workspace("Alone", alone)
        self.workspace("Watched", self.project("Watched", other="viewer"))
        data = {"project": "Old name", "user": "other", "role": "editor"}
        self.add("Event", kind="project.member_set", data=data)
        self.add("Event", kind="project.renamed", data={"project": "Left", "was": "Old name"})
        source, fork = self.workspace("Left", left), self.workspace("Taken along", alone)
        self.add("Event", kind="workspace.forked", actor=self.owner, workspace=fork, data={"source": source.id})

    def add_handed_over(self):
        project = self.project("Handed over")
        own, left = self.workspace("Own", project), self.workspace("Inherited", project)
        self.add("Event", kind="workspace.created", actor=self.owner, workspace=own)
        self.add("Event", kind="workspace.created", actor=self.other, workspace=left)
        for source in (own, left):
            fork, data = self.workspace(f"{source.name} (fork)", project), {"source": source.id}
            self.add("Event", kind="workspace.forked", actor=self.owner, workspace=fork, data=data)

    def add_trash(self):
        project = self.project("Trash")
        waiting, due, purged = deleted = [
            self.workspace(name, project, deleted_at=NOW) for name in ("Waiting", "Due", "Purged")
        ]
        for workspace in deleted:
            session = self.session(workspace, state="stopped", ended_at=NOW, end_reason="user")
            self.add("LogChunk", session=session, end=5, text="Hello")
        self.add("Chore", kind="purge", workspace=waiting, not_before=NOW + timedelta(days=1))
        self.add("Chore", kind="purge", workspace=due)
        self.add("Event", kind="workspace.purged", workspace=purged)

    def add_live_sessions(self):
        project = self.project("Live")
        placed = {"host": self.host, "ordered": True, "placed_at": NOW}
        serving = {"state": "running", "ready_at": NOW, "address": "127.0.0.1", "jupyter_token": "secret"}

        extended = self.workspace("Extended", project, interface="notebook")
        self.session(extended, **placed, **serving, port=81, first_ipu=4, extended_seconds=600)
        shortened = self.session(self.workspace("Shortened", project), **placed, state="starting", first_ipu=8)
        self.add("Event", kind="session.shortened", session=shortened, data={"asked": 5000})
        waiting = self.workspace("Queued", project)
        self.session(waiting, queue_position=2, queue_rank=7, planned_host="pod16", latest_start=NOW)
        self.session(waiting, **placed, **serving, port=82, files_only=True, ipu_count=0)

        folder = self.workspace("Worker", project, for_job=True)
        job = self.add("Job", name="job", project=project, owner=self.owner, recipe={})
        worker = self.add("Worker", job=job, number=0, workspace=folder)
        self.session(folder, **placed, state="running", ready_at=NOW, worker=worker, first_ipu=12)


def describe():
    from workspaces.models import Consent, LogChunk, Session, StorageTask, Volume, Workspace
    from workspaces.usage import totals

    def rows(queryset, *names):
        return sorted(queryset.values_list(*names), key=str)

    live = Session.objects.live()
    return {
        "shared homes": rows(Volume.objects.filter(common_home_shared=True), "name"),
        "owners of homes": sorted(set(rows(Volume.objects, "common_home_owner__username"))),
        "withheld": rows(Consent.objects.filter(given=False), "volume__name", "user__username"),
        "trash": rows(Volume.objects.in_trash(), "name"),
        "purges": rows(StorageTask.objects, "volume__name"),
        "logs": rows(LogChunk.objects, "session__volume__name"),
        "workspaces": rows(
            Workspace.objects.filter(project__name="Live"), "name", "machine_type", "time_limit_seconds", "interface"
        ),
        "jobs' volumes": rows(Volume.objects.of_jobs(), "name", "worker__job__name"),
        "sessions": rows(
            live,
            *("volume__name", "kind", "asked_seconds", "allocation__first_ipu", "allocation__ordered"),
            *("queue_entry__position", "queue_entry__rank", "endpoints__port", "endpoints__token"),
        ),
        "ended": totals.counters()["ended", "user"],
    }


def main():
    config().control_dir.mkdir()
    setup_django()
    old = OldRows()
    old.add_homes()
    old.add_handed_over()
    old.add_trash()
    old.add_live_sessions()
    call_command("migrate", verbosity=0)
    print(json.dumps(describe()))


if __name__ == "__main__":
    main()
