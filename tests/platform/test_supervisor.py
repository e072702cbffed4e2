"""The supervisor of `podbay up`, with real processes."""

import signal
import time
from functools import partial

from podbay.up.supervisor import Service, Supervisor
from tests.agent.control_plane import eventually


def serve(name, seconds_to_stop):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    with open(1, "w", buffering=1, closefd=False) as log:
        print("up", file=log)
        signal.sigwait([signal.SIGTERM])
        time.sleep(seconds_to_stop)
        print(name, file=log)


def test_the_broker_outlasts_the_services_that_use_it(tmp_path):
    supervisor, log = Supervisor(print), tmp_path / "all.log"
    log.touch()
    try:
        supervisor.add(Service("redis", partial(serve, "redis", 0), log))
        supervisor.add(Service("web", partial(serve, "web", 0.3), log))
        eventually(lambda: log.read_text().count("up") == 2, "both services")
    finally:
        supervisor.stop()
    assert log.read_text().split() == ["up", "up", "web", "redis"]
