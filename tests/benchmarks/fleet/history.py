"""What the pages with totals cost after some days' use: `python -m tests.benchmarks.fleet.history 36`."""

import json
import statistics
import sys
import time

import httpx

from tests.benchmarks.fleet.control_plane import METRICS_TOKEN, control_plane

CALLS = 51


def run(days):
    with control_plane("postgresql") as plane:
        from tests.benchmarks.fleet.rows import Rows

        rows = Rows(users=100)
        host, _ = rows.add_host("pod", ipus=64, running=50)
        rows.add_history(days, host)
        rows.save()
        admin = rows.users[0]
        admin.is_superuser = True
        admin.save()
        plane.serve_web()
        token = rows.tokens[admin.pk]
        tokens = {"/metrics": METRICS_TOKEN, "/api/v1/me": token, "/api/v1/admin/usage": token}
        with httpx.Client(base_url=plane.url, trust_env=False) as http:
            return {f"{path}, ms": median_milliseconds(http, path, token) for path, token in tokens.items()}


def median_milliseconds(http, path, token):
    times = []
    for _ in range(CALLS):
        began = time.perf_counter()
        http.get(path, headers={"Authorization": f"Bearer {token}"}).raise_for_status()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


if __name__ == "__main__":
    print(json.dumps(run(int(sys.argv[1]))))
