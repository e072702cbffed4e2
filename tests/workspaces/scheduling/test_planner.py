from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import combinations, count
from uuid import UUID

from hypothesis import given, settings
from hypothesis import strategies as st

from workspaces.scheduling import (
    Booking,
    HostCapacity,
    Needs,
    Request,
    Slot,
    Snapshot,
    Start,
    Wait,
    latest_end,
    plan,
)

NOW = datetime(2030, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
_serial = count()


def machine(name="a", ipus=16, **fields):
    return HostCapacity(name, ipus, **{"cores": 64, "memory_bytes": 64, "storage_pool": name, **fields})


def held(first, ipus, hours, host="a", user="holder", cores=1, memory=1):
    id = UUID(int=next(_serial))
    return Booking(id, user, Needs(ipus, cores, memory), Slot(host, first, NOW), NOW + hours * HOUR)


def asks(ipus, hours=6, user=None, cores=1, memory=1, pool=""):
    n = next(_serial)
    needs = Needs(ipus, cores, memory, pool)
    return Request(UUID(int=n), user or n, needs, hours * HOUR, NOW + timedelta(microseconds=n))


def decide(machines, live, *queue):
    decisions = plan(Snapshot(machines, live, list(queue)), NOW)
    return [decisions[request.session_id] for request in queue]


def test_a_small_request_goes_where_it_splits_nothing_larger():
    live = [held(0, 4, 1), held(12, 2, 1)]
    assert decide([machine()], live, asks(1)) == [Start(Slot("a", 14, NOW))]
    assert decide([machine(), machine("b", 4)], [], asks(4)) == [Start(Slot("b", 0, NOW))]


def test_free_ipus_that_are_not_aligned_do_not_make_a_partition():
    [wait] = decide([machine(ipus=4)], [held(0, 1, 1), held(3, 1, 2)], asks(2))
    assert "scattered" in wait.reason
    assert wait.slot == Slot("a", 0, NOW + HOUR)


def test_each_kind_of_wait_has_its_reason():
    def reason(machines, live, request):
        return decide(machines, live, request)[0].reason

    assert "4 IPUs" in reason([machine()], [held(0, 16, 1)], asks(4))
    assert "8 cores" in reason([machine()], [held(0, 1, 1, cores=60)], asks(1, cores=8))
    assert "memory" in reason([machine()], [held(0, 1, 1, memory=60)], asks(1, memory=8))
    assert "offline" in reason([machine(unavailable="offline")], [], asks(1))
    assert "files is cordoned" in reason(
        [machine(unavailable="cordoned"), machine("b")], [], asks(1, pool="a")
    )
    assert "faulty" in reason([machine(faulty_ipus=frozenset({3}))], [], asks(16))
    assert "to join" in reason([], [], asks(1))


def test_sessions_without_ipus_leave_the_ipus_their_share_but_one_always_fits():
    host = machine(ipus=4, cores=12)
    *without, whole = decide([host], [], *(asks(0, cores=2) for _ in range(3)), asks(4, cores=8))
    assert [type(each) for each in (*without, whole)] == [Start, Start, Wait, Start]
    assert "kept for its IPUs" in without[2].reason
    assert [type(each) for each in decide([host], [], asks(0, cores=8), asks(0, cores=1))] == [Start, Wait]
    assert isinstance(decide([machine(ipus=0)], [held(0, 0, 1, cores=60)], asks(0, cores=4))[0], Start)


def test_backfill_takes_only_what_ends_before_the_head_needs_it():
    head, long, short = decide([machine()], [held(0, 4, 2)], asks(16), asks(1, hours=3), asks(1, hours=2))
    assert (head.position, head.slot.start) == (1, NOW + 2 * HOUR)
    assert (long.position, long.slot.start) == (2, NOW + 8 * HOUR)
    assert "kept for someone ahead" in long.reason
    assert isinstance(short, Start)


def test_someone_who_cannot_be_served_holds_up_nobody():
    hosts = [machine(unavailable="offline"), machine("b", 4)]
    stuck, served = decide(hosts, [], asks(16), asks(4))
    assert stuck.slot is None
    assert isinstance(served, Start)


def test_people_take_turns_however_much_one_of_them_asks_for():
    queue = [*(asks(16, user="eager") for _ in range(3)), asks(16, user="modest")]
    assert [wait.position for wait in decide([machine()], [held(0, 16, 1)], *queue)] == [1, 3, 4, 2]


def test_a_session_may_grow_only_into_time_that_nobody_was_promised():
    short, long, request = held(0, 4, 1), held(4, 4, 3), asks(16)
    [wait] = decide([machine()], [short, long], request)
    snapshot = Snapshot([machine()], [short, long], [replace(request, slot=wait.slot)])
    assert latest_end(snapshot, short.session_id, NOW + 2 * HOUR, NOW) == NOW + 2 * HOUR
    assert latest_end(snapshot, short.session_id, NOW + 9 * HOUR, NOW) == NOW + 3 * HOUR
    assert latest_end(snapshot, long.session_id, NOW + 9 * HOUR, NOW) == long.end


arrivals = st.builds(
    asks,
    st.sampled_from([0, 1, 2, 4, 8, 16]),
    st.integers(1, 6),
    st.sampled_from("uvwxyz"),
    st.integers(1, 8),
)


@settings(max_examples=300)
@given(st.lists(arrivals | st.integers(0, 5) | st.none(), min_size=15, max_size=50))
def test_promises_hold_and_nothing_is_given_twice_whatever_happens(happenings):
    """A request arrives, a session ends early (a number), or an hour passes (None)."""
    machines, live, queue, now = [machine(cores=16), machine("b", 4, cores=8)], [], [], NOW
    for happening in happenings:
        if isinstance(happening, Request):
            queue.append(happening)
        elif happening is None:
            now += HOUR
            live = [booking for booking in live if booking.end > now]
        elif live:
            del live[happening % len(live)]

        decisions, before, queue = plan(Snapshot(machines, live, queue), now), queue, []
        for request in before:
            decision = decisions[request.session_id]
            assert request.rank is None or decision.slot.start <= request.slot.start
            assert decision.slot.first_ipu % (request.needs.ipus or 1) == 0
            if isinstance(decision, Wait):
                queue.append(replace(request, rank=decision.rank, slot=decision.slot))
            else:
                live.append(request.booked(decision.slot))

        assert sorted(decisions[each.session_id].position for each in queue) == list(range(1, len(queue) + 1))
        for host in machines:
            here = [booking for booking in live if booking.slot.host == host.name]
            assert not any(one.mask & other.mask for one, other in combinations(here, 2))
            assert all(booking.mask < 1 << host.ipus for booking in here)
            assert sum(booking.needs.cores for booking in here) <= host.cores
