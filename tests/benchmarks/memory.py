"""What each side holds while nobody uses it."""

import time

from tests.benchmarks.machine import summed_pss
from tests.benchmarks.peer.hub import running_hub
from tests.benchmarks.podbay_up import DEFAULT_POOL, podbay_up
from tests.benchmarks.report import Row
from tests.benchmarks.starts import warm_up


def measure(runs):
    services = Row("Idle memory, summed PSS", "MB", limit=450)
    pool = Row(f"The pool of {DEFAULT_POOL} beside it", "MB")
    with running_hub() as peer, podbay_up() as podbay:
        for side in (podbay, peer):
            warm_up(side)  # so that what a first session imports is counted
        podbay.settle()
        for _ in range(runs):
            services.ours.append(summed_pss(podbay.processes()))
            services.peers.append(summed_pss(peer.processes()))
            pool.ours.append(summed_pss(podbay.pool_processes()))
            time.sleep(0.25)
    return [services, pool]
