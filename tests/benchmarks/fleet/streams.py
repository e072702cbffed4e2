"""What 1,000 idle event streams cost: `python -m tests.benchmarks.fleet.streams sqlite`."""

import json
import sys
import time

from tests.benchmarks.fleet.control_plane import control_plane
from tests.benchmarks.fleet.followers import following

STREAMS = 1000
SECONDS = 30


def run(database):
    with control_plane(database) as plane:
        from tests.benchmarks.fleet.rows import Rows
        from workspaces.models import Session

        rows = Rows(users=STREAMS // 2)
        for n in range(STREAMS // 50):
            rows.add_host(f"pod{n}", ipus=64, running=50)
        rows.save()
        plane.serve_web()
        followed = {session.id: rows.tokens[session.user_id] for session in Session.objects.all()}
        with following(plane.url, followed), plane.processor_shares() as shares:
            time.sleep(SECONDS)
        return {
            "Web server and database, % of a core": sum(shares.values()),
            "  the web server alone": shares["web"],
        }


if __name__ == "__main__":
    print(json.dumps(run(sys.argv[1])))
