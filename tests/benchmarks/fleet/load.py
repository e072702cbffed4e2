"""The API beside 200 hosts with so many busy sessions each: `python -m tests.benchmarks.fleet.load 15`."""

import json
import random
import statistics
import sys
import time

import httpx

from tests.agent.control_plane import eventually
from tests.benchmarks.fleet.control_plane import control_plane
from tests.benchmarks.fleet.followers import following

HOSTS = 200
QUEUED_PER_HOST = 15
USERS = 600
CALLERS = 50
FOLLOWERS = 300
SECONDS = 60
PASSES = 9


def run(running_per_host):
    with control_plane("postgresql") as plane:
        from workspaces.models import Host, Installation, LogChunk, Sample, Session

        rows, ipus = seed(running_per_host, plane.root / "hosts")
        plane.serve_web()
        plane.serve("worker", "--beat")
        eventually(lambda: Installation.current().swept_at, "the first sweep")
        agents = [sys.executable, "-m", "tests.benchmarks.fleet.agents", plane.url, plane.root / "hosts"]
        plane.spawn(*agents, str(ipus))
        reporting = Session.objects.filter(samples__isnull=False).values("host").order_by().distinct()
        eventually(lambda: time.sleep(1) or reporting.count() == HOSTS, "the agents", 600)
        eventually(lambda: time.sleep(1) or Host.objects.filter(ready=True).count() == HOSTS, "hosts", 600)

        callers, others = rows.users[:CALLERS], rows.users[CALLERS:]
        followed = Session.objects.filter(user__in=others).order_by("id")[:FOLLOWERS]
        with following(plane.url, {each.id: rows.tokens[each.user_id] for each in followed}) as followers:
            before = LogChunk.objects.count(), Sample.objects.count(), followers.log_events
            with plane.processor_shares() as shares:
                figures = call_api(plane.url, [rows.tokens[user.pk] for user in callers])
            after = LogChunk.objects.count(), Sample.objects.count(), followers.log_events
        plane.services["worker"].kill()
        assert all(host.state == "ready" for host in Host.objects.all())
        assert Session.objects.filter(state="running").count() > 0.9 * HOSTS * running_per_host
        rates = ["Log lines stored a second", "Samples stored a second", "Log events sent a second"]
        return {
            **figures,
            **time_passes(),
            **{f"{name.capitalize()}, % of a core": share for name, share in shares.items()},
            **{name: (new - old) / SECONDS for name, old, new in zip(rates, before, after, strict=True)},
        }


def seed(running_per_host, root):
    """Fill the fleet, so that no queued session fits. Give the rows, and the size of a host."""
    from tests.benchmarks.fleet.rows import Rows

    ipus, too_large = (16, ["IPUx4", "IPUx4", "IPUx16"]) if running_per_host < 16 else (64, ["IPUx16"])
    rows, tokens = Rows(USERS), {}
    for n in range(HOSTS):
        host, tokens[f"pod{n}"] = rows.add_host(f"pod{n}", ipus=ipus, running=running_per_host)
        rows.add_queued(QUEUED_PER_HOST, too_large, host.name)
    rows.save()
    for name, token in tokens.items():
        write_host_folder(root / name, token)
    return rows, ipus


def write_host_folder(root, token):
    """Write the records from which an agent adopts its host's sessions."""
    from workspaces import protocol
    from workspaces.agent.host_folder import HostFolder
    from workspaces.agent.sessions.records import RecordStore, SessionRecord
    from workspaces.models import Session

    (folder := HostFolder(root)).create()
    (root / "token").write_text(token)
    for session in Session.objects.filter(host__name=root.name).select_related("volume", "allocation"):
        spec = protocol.SessionSpec(
            workload=protocol.NotebookWorkload(),
            workspace_id=session.volume_id,
            project_id=session.volume.project_id,
            image="pytorch",
            source=session.volume.source,
            partition=protocol.Partition(first=session.allocation.first_ipu, count=1),
            cores=session.cores,
            memory_bytes=session.memory_bytes,
        )
        order = protocol.SessionOrder(
            id=session.id, wanted="run", spec=spec, time_limit_seconds=session.time_limit_seconds
        )
        report = protocol.SessionReport(
            id=session.id, phase="ready", ready_at=session.ready_at, deadline=session.deadline
        )
        (folder.sandboxes / session.sandbox / "control").mkdir(parents=True)
        started = {"sandbox": session.sandbox, "token": "t" * 32, "prepared": True, "launched": True}
        RecordStore(folder).save(SessionRecord(order=order, report=report, isolation="bubblewrap", **started))


def call_api(url, tokens):
    """One person after another lists, looks, and then stops a workspace and creates one."""
    chance, reads, writes = random.Random(2), [], []
    with httpx.Client(base_url=f"{url}/api/v1", trust_env=False, timeout=60) as http:

        def call(method, path, token, body=None):
            began = time.perf_counter()
            answer = http.request(method, path, json=body, headers={"Authorization": f"Bearer {token}"})
            (reads if method == "GET" else writes).append(1000 * (time.perf_counter() - began))
            time.sleep(0.08)
            return answer.raise_for_status().json()

        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            token = chance.choice(tokens)
            for workspace in call("GET", "/workspaces", token)["items"][:4]:
                call("GET", f"/workspaces/{workspace['id']}", token)
                call("GET", f"/sessions/{workspace['session']['id']}", token)
            call("POST", f"/workspaces/{workspace['id']}/stop", token)
            call("POST", "/workspaces", token, {"name": "new", "machine_type": "IPUx1"})

    def p95(times):
        return statistics.quantiles(times, n=20)[-1]

    return {
        "API p95, ms": p95(reads + writes),
        "  reads alone": p95(reads),
        "  creates and stops alone": p95(writes),
        "API median, ms": statistics.median(reads + writes),
    }


def time_passes():
    """Time the planner. Before each pass the head of the queue leaves, so that every place changes."""
    from workspaces.changes.locks import locked
    from workspaces.models import Session
    from workspaces.sessions.ending import end
    from workspaces.sessions.queue import plan_queue

    times = []
    for _ in range(PASSES):
        head = Session.objects.waiting().earliest("queue_entry__position")
        with locked(projects=[head.volume.project_id]):
            end(head, "user")
        began = time.perf_counter()
        plan_queue()
        times.append(1000 * (time.perf_counter() - began))
    return {f"A scheduling pass, median of {PASSES}, ms": statistics.median(times)}


if __name__ == "__main__":
    print(json.dumps(run(int(sys.argv[1]))))
