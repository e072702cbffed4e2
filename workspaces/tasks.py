"""Periodic work. Each task looks for what is due in the database, so a lost or repeated tick is harmless."""

from celery import shared_task

from workspaces.fleet.sweep import sweep


@shared_task(name="workspaces.sweep")
def sweep_sessions() -> None:
    sweep()
