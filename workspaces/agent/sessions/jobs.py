"""How a session ends when it runs a job's command."""

import os
from contextlib import suppress

from workspaces.agent.errors import printable
from workspaces.agent.sessions.state import Ended, SessionState
from workspaces.protocol import EndReason
from workspaces.wording import size

MOST_OUTPUTS = 50


def own_end(state: SessionState) -> Ended | None:
    """If the command ended by itself, even while no agent was there to see it."""
    code, spec = state.mailbox.result().exit_code, state.record.order.spec
    if code is None or spec is None:
        return None
    state.amend(exit_code=code)
    if code and state.mailbox.exit().out_of_memory:
        limit = size(spec.memory_bytes)
        return Ended(
            EndReason.OUT_OF_MEMORY,
            f"It ran out of memory: its limit is {limit}, /dev/shm included.{state.machine.overcommit_note}",
        )
    return Ended(EndReason.EXITED, f"It exited with status {code}.")


def collect(state: SessionState) -> None:
    """Once the sandbox has gone: the end of its log, and what it left."""
    assert state.record.order.spec
    workspace = state.machine.storage.workspace(state.record.order.spec.workspace_id)
    state.take_log()
    with suppress(OSError):  # unless it was used
        (workspace.outputs / "checkpoints").rmdir()
    with suppress(OSError):
        state.amend(
            outputs=[printable(name) for name in sorted(os.listdir(workspace.outputs))[:MOST_OUTPUTS]]
        )
