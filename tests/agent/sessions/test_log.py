"""A session's log on its way to the control plane."""

from workspaces.agent.sessions.log import SessionLog
from workspaces.protocol import MAX_LOG


def test_a_log_arrives_whole_and_is_cut_at_its_limit(tmp_path):
    def drain(log):
        text = ""
        while chunk := log.next_chunk()[0]:
            assert chunk.offset == len(text)
            text += chunk.text
            log.mark_delivered(chunk)
        return text

    log = SessionLog(tmp_path / "log")
    for _ in range(30):
        log.append("实验\r\n" * 10_000)
    text = drain(log)
    assert len(text) == MAX_LOG and text.endswith("reached its limit.]\n")
    assert drain(SessionLog(tmp_path / "log")) == text
