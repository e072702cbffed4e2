"""What each side holds while nobody uses it."""

import time

from tests.benchmarks.machine import processor_seconds, summed_pss
from tests.benchmarks.peer.hub import running_hub
from tests.benchmarks.podbay_up import DEFAULT_POOL, podbay_up
from tests.benchmarks.report import Row
from tests.benchmarks.starts import warm_up

IDLE_SECONDS = 9  # three of Podbay's sweeps


def measure(runs):
    services = Row("Idle memory, summed PSS", "MB", limit=300)
    processor = Row("Idle processor time", "% of a core", limit=2)
    pool = Row(f"The pool of {DEFAULT_POOL} beside it", "MB")
    with running_hub() as peer, podbay_up() as podbay:
        for side in (podbay, peer):
            warm_up(side)  # so that what a first session imports is counted
        podbay.settle()
        for _ in range(runs):
            services.ours.append(summed_pss(podbay.processes()))
            services.peers.append(summed_pss(peer.processes()))
            pool.ours.append(summed_pss(podbay.pool_processes()))
            before = [processor_seconds(side.processes()) for side in (podbay, peer)]
            time.sleep(IDLE_SECONDS)
            for samples, side, then in zip(
                (processor.ours, processor.peers), (podbay, peer), before, strict=True
            ):
                samples.append(100 * (processor_seconds(side.processes()) - then) / IDLE_SECONDS)
    return [services, pool, processor]
