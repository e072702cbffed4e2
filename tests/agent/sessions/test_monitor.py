"""How idle time is counted."""

from workspaces.agent.sessions.monitor import idle_seconds
from workspaces.protocol.sandbox import ServerStatus


def test_a_server_that_stopped_reporting_is_not_taken_for_idle():
    assert idle_seconds(ServerStatus(last_active=100, sampled_at=102), ready_at=90, now=5000) == 2
    assert idle_seconds(ServerStatus(), ready_at=90, now=5000) < 0
