"""The routes of the IPU panel. They run the image's own gc-monitor and gc-reset, as the user would."""

import asyncio
import json
from contextlib import suppress
from subprocess import DEVNULL, PIPE
from typing import Any

from jupyter_server.base.handlers import APIHandler
from tornado import web

from podbay_toolkit import control, enter
from podbay_toolkit.server.errors import ShownError

TOOL_SECONDS = 30  # gc-reset waits up to 15 for a holder to go


class _IpuHandler(APIHandler):
    _track_activity = False

    async def report(self) -> control.Facts:
        if not control.session().get("ipu_count"):
            return {"ipus": []}
        printed = await self.run("gc-monitor", "--json")
        try:
            report = json.loads(printed)
            ipus = [_describe(ipu) for card in report["cards"] for ipu in card["ipus"]]
            return {"simulated": report["simulated"], "ipus": ipus}
        except (ValueError, LookupError, TypeError):
            raise _failure("gc-monitor", "its report cannot be read") from None

    async def run(self, tool: str, *arguments: str) -> bytes:
        try:
            process = await asyncio.create_subprocess_exec(
                *enter.prefix(), tool, *arguments, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
            )
        except OSError as error:
            raise _failure(tool, str(error.strerror)) from None
        # A forgotten tab with the panel open is still idle.
        with self.settings["podbay_tabs"].activity.ignoring(process.pid):
            try:
                printed, complaint = await asyncio.wait_for(process.communicate(), TOOL_SECONDS)
            except TimeoutError:
                with suppress(ProcessLookupError):
                    process.kill()
                raise _failure(tool, f"it gave no answer in {TOOL_SECONDS} s") from None
        if process.returncode:
            last_line = complaint.decode(errors="replace").strip().rpartition("\n")[2]
            raise _failure(tool, last_line or f"it ended with status {process.returncode}")
        return printed


class IpusHandler(_IpuHandler):
    """Lists the session's IPUs, with their holders and memory."""

    @web.authenticated
    async def get(self) -> None:
        self.finish(await self.report())


class FreeIpuHandler(_IpuHandler):
    """Frees an IPU of the process that holds it."""

    @web.authenticated
    async def post(self, ipu: str) -> None:
        # Higher device ids name groups of IPUs.
        if int(ipu) >= control.session().get("ipu_count", 0):
            raise ShownError(404, f"This session has no IPU {ipu}.")
        await self.run("gc-reset", "--device-id", ipu)
        self.finish(await self.report())


def _describe(ipu: dict[str, Any]) -> control.Facts:
    holder = None
    if ipu["PID"]:
        place = (ipu["notebook"] or ipu["command"]).removeprefix(f"{control.path('notebooks')}/")
        holder = {"place": place, "model": ipu["model"], "pid": ipu["PID"]}
    return {
        "id": ipu["ID"],
        "holder": holder,
        "used_bytes": ipu["estimated_memory_bytes"],
        "total_bytes": ipu["total_memory_bytes"],
    }


def _failure(tool: str, cause: str) -> ShownError:
    return ShownError(500, f"{tool} failed: {cause.rstrip('.')}. Run it in a terminal to see more.")
