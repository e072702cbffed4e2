"""The control plane's processes. `podbay serve NAME` runs one, under `podbay up` and in a fleet alike."""

import gc
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

from podbay.services import database_reserve
from podbay.services.boot import setup_django

_WORKER_OPTIONS: dict[str, Any] = {
    "pool_cls": "threads",
    "concurrency": 3,
    # Workers have nothing to tell each other, and their talk can block recovery after Redis restarts.
    "without_mingle": True,
    "without_gossip": True,
    "without_heartbeat": True,
}


def web(address: str, port: int, *, with_worker: bool = False) -> None:
    """Serve the console, the API and the hosts' routes. `with_worker` adds the periodic tasks, in threads."""
    from podbay.services import web_server

    setup_django()
    from django.db import connection

    if connection.vendor == "sqlite":
        database_reserve.keep(connection.settings_dict["NAME"])
    _load_and_freeze_code()
    if with_worker:
        _start_worker_threads()
    web_server.serve(address, port)


def _load_and_freeze_code() -> None:
    from django.urls import get_resolver

    get_resolver().check()  # which imports every view
    gc.freeze()  # or each full collection would hold up all requests while it looks through the code


def gateway(address: str, port: int, ssh_port: int | None, grpc_port: int | None) -> None:
    """Serve the proxy to people's sandboxes; and with their ports, the jump host and deployments' gRPC."""
    setup_django()
    from podbay.gateway.app import serve

    serve(address, port, ssh_port, grpc_port)


def worker(*, with_beat: bool) -> None:
    """Run the periodic tasks, and with `with_beat` schedule them too."""
    setup_django()
    from podbay.services.celery import app

    warnings.filterwarnings("ignore", "You're running the worker with superuser")  # it accepts JSON only

    if with_beat:
        _start_beat_thread()
    celery_worker = app.Worker(quiet=True, loglevel="warning", **_WORKER_OPTIONS)
    celery_worker.start()
    sys.exit(celery_worker.exitcode)


def _start_worker_threads() -> None:
    from podbay.services.celery import app

    _start_beat_thread()
    _start_vital_thread(app.WorkController(**_WORKER_OPTIONS).start)


def _start_beat_thread() -> None:
    """Keep the timetable in a thread, where Celery's own --beat would cost a process."""
    from celery.beat import Service

    from podbay.services.celery import app

    _start_vital_thread(Service(app, scheduler_cls=app.conf.beat_scheduler).start)


def _start_vital_thread(work: Callable[[], object]) -> None:
    """Should the work ever end, so does the process, which is then restarted."""

    def run() -> None:
        try:
            work()
        finally:
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=run, daemon=True).start()


def controller(release: str) -> None:
    """Turn the IPUJobs of a release's namespaces into jobs."""
    setup_django()
    from podbay.controller.loop import Controller

    logging.getLogger("httpx2").setLevel(logging.WARNING)  # a line for every request
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # a container's first process has no default
    Controller(release).run()


def wait_for_migration() -> None:
    """Return once the database answers, and has all of this release's tables."""
    setup_django()
    from podbay.operations import migration

    migration.wait_for_database(migrated=True)


def beat() -> None:
    """Schedule the periodic tasks."""
    setup_django()
    from podbay.services.celery import app

    app.Beat(loglevel="warning", quiet=True).run()
