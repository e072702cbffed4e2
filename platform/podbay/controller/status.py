"""An IPUJob's `status`, under the names that Graphcore's operator gives it."""

from collections import Counter
from datetime import datetime
from typing import Any

from podbay.web import links
from workspaces.models import Job, Status

Fields = dict[str, Any]


def of_job(job: Job) -> Fields:
    workers = job.wanted_workers
    counts = Counter(worker.status for worker in workers)
    ended_at = max((worker.ended_at for worker in workers if worker.ended_at), default=None)
    return {
        "launcherStatus": str(job.status),
        "currentReplicas": job.current,
        "desiredReplicas": job.desired,
        "lastMessage": job.last_message,
        "restartCount": sum(worker.restarts for worker in workers),
        "iPUPartitionCreated": any(worker.session and worker.session.host_id for worker in workers),
        "workersStatus": {
            "active": counts[Status.RUNNING],
            "succeeded": counts[Status.COMPLETED],
            "failed": counts[Status.FAILED],
        },
        "startTime": _time(job.created_at),
        "completionTime": _time(ended_at) if job.has_ended else None,
        "warnings": job.warnings or None,
        "consoleUrl": links.job_page(job.id),
    }


def without_job(status: Status, message: str, instances: int) -> Fields:
    """Give the status of an IPUJob for which Podbay has no job."""
    return {
        "launcherStatus": str(status),
        "currentReplicas": 0,
        "desiredReplicas": instances,
        "lastMessage": message,
    }


def _time(moment: datetime | None) -> str | None:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ") if moment else None
