"""Nothing waits for a tick: the broker and the agent's own news wake it."""

import subprocess
from contextlib import contextmanager

from tests.agent.control_plane import eventually
from workspaces.agent.images.programs import find_program
from workspaces.wake import WAKE_TASK, queue_name, wake_app


@contextmanager
def redis_on(socket):
    command = [find_program("redis-server", print), "--port", "0", "--unixsocket", socket, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=socket.parent) as server:
        try:
            eventually(socket.exists, "Redis")
            yield
        finally:
            server.kill()
            socket.unlink()


def test_a_task_wakes_the_agent_even_after_the_broker_was_down(own_host, folder):
    plane, socket = own_host.plane, folder / "redis"
    plane.broker_url, plane.sync_seconds = f"redis+socket://{socket}", 3600
    eventually(lambda: "broker is out of reach" in own_host.log, "the agent to miss the broker")

    def wake(session):
        with wake_app(plane.broker_url) as app:
            for _ in range(2):
                app.send_task(WAKE_TASK, args=[str(session.id)], queue=queue_name("pod"))

    with redis_on(socket):
        session = own_host.order()
        wake(session)
        session.ready()
    with redis_on(socket):
        session.change(wanted="stop")
        wake(session)
        session.gone()
    assert not own_host.sandboxes()
