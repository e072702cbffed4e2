"""The order of the queue."""

from collections import Counter
from collections.abc import Hashable

from workspaces.scheduling.snapshot import Needs, Request, Snapshot


def queue_order(snapshot: Snapshot) -> list[tuple[Request, bool]]:
    """Put the requests in order, each with whether its owner has no other session, live or ahead.

    Firm places come first. Behind them people take turns: whoever has the fewest IPUs, counting those they
    hold and those they asked for earlier, goes next. A live session counts as an earlier request.
    """
    load: Counter[Hashable] = Counter()
    for booking in snapshot.live:
        load[booking.user] += _weight(booking.needs)

    keyed = []
    for request in sorted(snapshot.queue, key=_seniority):
        key = (0, request.rank) if request.rank is not None else (1, load[request.user])
        keyed.append((key, request, load[request.user] == 0))
        load[request.user] += _weight(request.needs)
    keyed.sort(key=lambda entry: entry[0])  # stable, so equals stay in order of arrival
    return [(request, only_one) for _, request, only_one in keyed]


def _weight(needs: Needs) -> int:
    """Count a request in IPUs. One that books only cores counts as one, since it keeps others waiting too."""
    if needs.ipus:
        return needs.ipus
    return 1 if needs.cores else 0


def _seniority(request: Request) -> tuple[object, ...]:
    return request.rank is None, request.rank or 0, request.created_at, request.session_id
