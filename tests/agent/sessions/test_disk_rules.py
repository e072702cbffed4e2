"""When a session is over its disk quota."""

from hypothesis import given, settings
from hypothesis import strategies as st

from workspaces.agent.sessions.disk_rules import SLACK_BYTES, QuotaState


@settings(derandomize=True, max_examples=200, deadline=None)
@given(quota=st.integers(0, 2**32), readings=st.lists(st.integers(0, 2**32), min_size=1, max_size=8))
def test_disk_stops_a_session_only_above_its_quota_and_above_where_it_began(quota, readings):
    state = QuotaState()
    for minute, used in enumerate(readings):
        state, verdict = state.check(used, quota, now=60.0 * minute, grace=30)
        assert (verdict == "fine") == (used <= quota)
        if verdict in ("growing", "stop"):
            lowest = min(readings[: minute + 1])
            assert lowest <= quota or used > lowest + SLACK_BYTES
    for later, verdicts in ((10**4, ("growing", "stop")), (10**4 + 30, ("stop",))):
        state, verdict = state.check(max(quota, *readings) + SLACK_BYTES + 1, quota, now=later, grace=30)
        assert verdict in verdicts


def test_disk_warns_first_however_far_over_and_then_stops_a_runaway_at_once():
    state, verdicts = QuotaState(), []
    for second, (used, quota) in enumerate([(0, 100), (2, 3), (2, 0.5), (2.9, 0.5), (3.1, 0.5)]):
        state, verdict = state.check(int(used * 2**30), int(quota * 2**30), now=second, grace=60)
        verdicts.append(verdict)
    assert verdicts == ["fine", "fine", "growing", "growing", "stop"]
