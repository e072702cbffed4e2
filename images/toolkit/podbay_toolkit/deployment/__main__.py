"""Starts the server once the set-up is done, and again whenever it crashes."""

import asyncio
import signal
import time
from collections import deque
from contextlib import suppress

from podbay_toolkit import control
from podbay_toolkit.command_log import Log
from podbay_toolkit.deployment.front_door import FrontDoor
from podbay_toolkit.deployment.server_process import CannotServe, ServerProcess
from podbay_toolkit.messages import SessionAssignment

MAX_CRASHES, CRASH_SECONDS = 5, 300
POLL_SECONDS = 0.01


async def keep_serving(session: SessionAssignment, door: FrontDoor, log: Log) -> None:
    """Serve until cancelled, or raise `CannotServe`."""
    crashes: deque[float] = deque(maxlen=MAX_CRASHES)
    while True:
        async with ServerProcess(session, log) as server:
            door.lead_to(await server.address())
            control.publish("server", {"port": door.port})
            moving = asyncio.create_task(server.move_to_own_port(door.lead_to))
            await server.wait()
            moving.cancel()
            door.hold_callers()
        crashes.append(time.monotonic())
        if len(crashes) == MAX_CRASHES and crashes[-1] - crashes[0] < CRASH_SECONDS:
            raise CannotServe(f"The server crashed {MAX_CRASHES} times in a row. It {server.last_words()}")
        log.show_last_lines()
        log.say(f"The server {server.ending()}, and is started again.")


async def main(session: SessionAssignment) -> None:
    while not control.published("setup").get("done"):
        await asyncio.sleep(POLL_SECONDS)
    log, door = Log(control.outbox() / "log"), FrontDoor()
    await door.open()
    serving = asyncio.create_task(keep_serving(session, door, log))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await serving
    except CannotServe as problem:
        control.publish("server", {"problem": str(problem)})
    log.close()


if __name__ == "__main__":
    asyncio.run(main(control.wait_for_session()))
