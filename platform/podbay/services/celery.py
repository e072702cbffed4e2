"""The control plane's own worker and its timetable."""

import os

from celery import Celery, beat, signals
from django.conf import settings

from podbay.settings.config import config
from workspaces import heartbeat, wake
from workspaces.fleet.sweep import SWEEP_SECONDS

EVERY = {"workspaces.sweep": SWEEP_SECONDS, "podbay.forget_expired": 3600}
if config().email_url:
    EVERY["podbay.send_mail"] = 3

os.environ["CELERY_SKIP_CHECKS"] = "true"  # they would have a worker load every page and route


class Scheduler(beat.Scheduler):
    """Celery's scheduler that keeps no file, since a tick that is missed is made up by the next."""

    def adjust(self, n: float, drift: float = 0) -> float:
        """Wake when a task is due. Celery wakes 10 ms before, and spins until then."""
        return n


app = Celery(
    "podbay", broker=settings.CELERY_BROKER_URL, include=["workspaces.tasks", "podbay.services.tasks"]
)
app.conf.update(
    wake.BROKER_SETTINGS,
    broker_transport_options={
        **wake.TRANSPORT_OPTIONS,
        "global_keyprefix": "control:",
        "polling_interval": SWEEP_SECONDS + 1,  # how long Redis holds a wait, which a task ends at once
    },
    beat_scheduler=f"{__name__}:Scheduler",
    beat_schedule={
        task: {"task": task, "schedule": seconds, "options": {"expires": 2 * seconds}}
        for task, seconds in EVERY.items()
    },
)


@signals.task_success.connect
def _note_a_task_done(**_: object) -> None:
    heartbeat.beat()


@signals.after_task_publish.connect
def _note_a_tick_sent(sender: str, **_: object) -> None:
    if sender in EVERY:
        heartbeat.beat()


@signals.setup_logging.connect
def _keep_our_logging(**_: object) -> None:
    """Having a receiver is what stops Celery from replacing it."""
