"""Consumes this host's Celery queue. A task only says "sync now", so a thread does, with no worker pool."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from workspaces import plaintext
from workspaces.wake import queue_name, wake_app

logger = logging.getLogger(__name__)

RETRY_SECONDS = 1


class WakeListener:
    """Calls `wake` for each message on the host's queue."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._source: tuple[str | None, str] | None = None
        self._stop = threading.Event()

    def listen(self, broker_url: str | None, host: str) -> None:
        """Listen at this broker from now on, or with None at no broker."""
        if (broker_url, host) != self._source:
            self._stop.set()
            self._source, self._stop = (broker_url, host), threading.Event()
            if broker_url and _is_safe(broker_url):
                threading.Thread(target=self._run, args=[broker_url, host, self._stop], daemon=True).start()

    def _run(self, broker_url: str, host: str, stop: threading.Event) -> None:
        self._logged_failure = False
        while not stop.is_set():
            try:
                self._consume(broker_url, host, stop)
            except Exception as error:  # kombu passes on whatever its transport raises
                if not self._logged_failure:
                    logger.warning("The broker is out of reach, so orders arrive a little later: %s", error)
                self._logged_failure = True
                stop.wait(RETRY_SECONDS)

    def _consume(self, broker_url: str, host: str, stop: threading.Event) -> None:
        with wake_app(broker_url) as app, app.connection_for_read() as connection:
            connection.connect()
            queue = app.amqp.queues[queue_name(host)]
            with connection.Consumer([queue], no_ack=True, on_message=lambda message: self._wake()):
                logger.info("Listening on %s", queue.name)
                self._logged_failure = False
                while not stop.is_set():
                    with suppress(TimeoutError):
                        connection.drain_events(timeout=5)


def _is_safe(broker_url: str) -> bool:
    """Say whether the broker's password may be sent. If not, log why."""
    parts = urlsplit(broker_url)
    host = parts.hostname or "localhost"
    if parts.scheme != "redis" or not parts.password or plaintext.is_allowed(host):
        return True
    logger.warning(
        "Redis is not used, as its password would cross the network unencrypted; orders arrive a little "
        "later. %s.",
        plaintext.remedy(host, "Give the control plane a rediss:// address for hosts"),
    )
    return False
