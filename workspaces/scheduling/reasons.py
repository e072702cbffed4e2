"""Why a request waits, in one sentence."""

from workspaces.scheduling.snapshot import Needs
from workspaces.scheduling.timeline import Timeline
from workspaces.wording import counted, size


def why_waiting(needs: Needs, suitable: list[Timeline]) -> str:
    """Name what a request lacks, given the hosts that could hold it."""
    holder = "host that holds this workspace's files" if needs.storage_pool else "host for this machine type"
    if not suitable:
        return f"Waiting for a {holder} to join{', with isolated sessions' if needs.isolation else ''}."
    available = [timeline for timeline in suitable if not timeline.host.unavailable]
    if not available:
        states = sorted({timeline.host.unavailable for timeline in suitable})
        return f"Waiting because every {holder} is {' or '.join(states)}."
    if not any(timeline.first_gap(needs) for timeline in available):
        return "Waiting for faulty IPUs to be put back into service."

    lacking = {timeline.lacks_now(needs) for timeline in available}
    if lacking == {"maintenance"}:
        return f"Waiting because every {holder} is closed for maintenance."
    if "" in lacking and any(window.shuts_out(needs) for each in available for window in each.windows):
        return (
            "What is free now is reserved, closed or promised to somebody before your time limit would end."
        )
    if "" in lacking:
        return "What is free now is kept for someone ahead, whom your time limit would delay."
    if "reservation" in lacking:
        return "Waiting because the IPUs that are free now are reserved for another project."
    if "room without IPUs" in lacking:
        return "Waiting for another session without IPUs to end; the rest of the host is kept for its IPUs."
    if "memory" in lacking:
        return f"Waiting for {size(needs.memory_bytes)} of memory to come free."
    if "cores" in lacking:
        return f"Waiting for {counted(needs.cores, 'core')} to come free."
    if "alignment" in lacking:
        return f"Waiting for {needs.ipus} neighbouring IPUs; those free now are scattered."
    return f"Waiting for {counted(needs.ipus, 'IPU')} to come free."
