"""The limit on a service's open files, of which every connection takes one."""

import errno
import logging
import os
import resource
import threading
import time

log = logging.getLogger(__name__)

ENOUGH = 2**20  # some engines allow a billion, and programs that loop over every descriptor then hang
LOOK_SECONDS = 0.5
REPEAT_SECONDS = 60
REMEDY = "Raise the hard limit: ulimit -Hn, LimitNOFILE under systemd, or ulimits under Compose."


def limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def raise_limit() -> None:
    """Raise the soft limit, which is usually 1,024, to the hard one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, ENOUGH)), hard))


def watch() -> None:
    """Log it whenever the limit is reached. uvloop would drop new connections and say nothing."""
    threading.Thread(target=_watch, name="open-files", daemon=True).start()


def _watch() -> None:
    while True:
        if _nearly_used_up():
            log.error(
                "This service is at its limit of %d open files, so connections may fail. %s", limit(), REMEDY
            )
            time.sleep(REPEAT_SECONDS)
        time.sleep(LOOK_SECONDS)


def _nearly_used_up() -> bool:
    """A new descriptor gets the lowest free number, so all below it are taken."""
    try:
        descriptor = os.open(os.devnull, os.O_RDONLY)
    except OSError as error:
        return error.errno == errno.EMFILE
    os.close(descriptor)
    return descriptor > 0.95 * limit()
