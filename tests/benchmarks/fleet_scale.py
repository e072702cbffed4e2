"""The control plane under a large fleet, and under a tenth of it: `python -m tests.benchmarks.fleet_scale`.

Each size runs in a process of its own, on PostgreSQL and Redis, with a web server, a worker and real agents.
"""

import json
import os
import random
import secrets
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import timedelta

import psutil

HOSTS = 200
SESSIONS_PER_HOST = 15
SECONDS = 30
PASSES = 9
GIB = 2**30


def measure() -> list[str]:
    small, large = (
        json.loads(subprocess.check_output([sys.executable, "-m", __spec__.name, str(hosts)], timeout=900))
        for hosts in (HOSTS // 10, HOSTS)
    )
    lines = [f"{HOSTS} hosts with {HOSTS * SESSIONS_PER_HOST:,} live and as many queued sessions:"]
    for name, value in large.items():
        lines.append(
            f"  {name:48} {value:8.1f}   at a tenth {small[name]:7.1f}   {value / small[name]:4.1f} x"
        )
    return [*lines, "  Targets: API p95 100 ms; a scheduling pass 1,000 ms; each cost at most 12 x."]


def run(hosts):
    from podbay.services.boot import setup_django
    from podbay.up.broker import private_broker
    from tests.agent.control_plane import eventually
    from tests.agent.harness import open_folder
    from tests.support.installation import free_ports
    from tests.support.postgres import running_postgres
    from workspaces.agent.images.programs import find_program
    from workspaces.filesystem import remove_tree

    with ExitStack() as stack:

        def spawn(*command):
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return psutil.Process(process.pid)

        root, port = open_folder(), free_ports()
        stack.callback(remove_tree, root)
        broker = stack.enter_context(private_broker(find_program("redis-server", lambda line: None)))
        spawn(*broker.command)
        url, podbay = f"http://127.0.0.1:{port}", [sys.executable, "-m", "podbay", "serve"]
        os.environ.update(
            PODBAY_DATA_DIR=str(root),
            PODBAY_DATABASE_URL=stack.enter_context(running_postgres()).url,
            PODBAY_REDIS_URL=broker.url,
            PODBAY_HOST_REDIS_URL=broker.host_url,
        )
        setup_django()
        from django.db import connection

        from workspaces.models import Host, Installation, Session

        stack.callback(connection.close_pool)
        tokens = seed(hosts, root / "hosts")
        services = [spawn(*podbay, "web", "--port", str(port)), spawn(*podbay, "worker", "--beat")]
        eventually(lambda: Installation.current().swept_at, "the first sweep")
        spawn(sys.executable, "-m", "tests.benchmarks.idle_agents", url, root / "hosts")
        eventually(lambda: time.sleep(1) or Host.objects.filter(ready=True).count() == hosts, "agents", 400)
        eventually(
            lambda: time.sleep(1) or not Session.objects.waiting().filter(waited=False).exists(), "a plan"
        )

        before = sum(sum(each.cpu_times()[:2]) for each in services)
        figures = call_api(url, tokens)
        busy = sum(sum(each.cpu_times()[:2]) for each in services) - before
        services[1].kill()
        figures |= {"web and worker, % of a core": 100 * busy / SECONDS, **time_passes()}
        assert all(host.state == "ready" for host in Host.objects.all())
        assert Session.objects.filter(state="running").count() > 0.8 * hosts * SESSIONS_PER_HOST
        return figures


def seed(hosts, root):
    """Rows for a full fleet, and the records from which its agents adopt their sessions. Gives API tokens."""
    from django.core.management import call_command
    from django.db import connection
    from django.utils import timezone

    from podbay.accounts import people, tokens
    from podbay.accounts.models import User
    from workspaces import protocol
    from workspaces.agent.host_folder import HostFolder
    from workspaces.agent.sessions.records import RecordStore, SessionRecord
    from workspaces.fleet import hosts as fleet
    from workspaces.fleet.orders import _order
    from workspaces.models import Host, IpuHold, MachineType, Session, Workspace

    call_command("migrate", verbosity=0)
    chance, now = random.Random(1), timezone.now()
    users = [User(username=f"user{n}") for n in range(hosts * 3)]
    projects = {user.username: people.register(user) for user in users}
    types = MachineType.objects.in_bulk()
    rows = {Workspace: [], Session: [], IpuHold: []}

    def add(machine, pool, **fields):
        user, seconds = chance.choice(users), 600 * chance.randint(3, 36)
        workspace = Workspace(
            project=projects[user.username],
            owner=user,
            name="seeded",
            image_id="pytorch",
            machine_type=machine,
        )
        workspace.time_limit_seconds, workspace.storage_pool, workspace.filled = seconds, pool, bool(pool)
        share = {"ipu_count": machine.ipus, "cores": machine.cores, "memory_bytes": machine.memory_bytes}
        session = Session(
            workspace=workspace,
            user=user,
            machine_type=machine.name,
            time_limit_seconds=seconds,
            source_checked=True,
            **share,
            **fields,
        )
        rows[Workspace].append(workspace)
        rows[Session].append(session)
        return session

    for n in range(hosts):
        host, token = fleet.add(f"pod{n}", actor=None)
        Host.objects.filter(pk=host.pk).update(
            seen_at=now, ipus=16, cores=64, memory_bytes=192 * GIB, storage_pool=host.name
        )
        (folder := HostFolder(root / host.name)).create()
        (folder.root / "token").write_text(token)
        for ipu in range(SESSIONS_PER_HOST):
            ready_at, sandbox = now - timedelta(seconds=chance.randint(0, 600)), secrets.token_hex(16)
            session = add(types["IPUx1"], host.name, host=host, first_ipu=ipu, state="starting", ordered=True)
            order = _order(session, None)
            session.state, session.placed_at, session.ready_at, session.sandbox = (
                "running",
                ready_at,
                ready_at,
                sandbox,
            )
            session.deadline = session.granted_until
            rows[IpuHold].append(IpuHold(host=host, ipu=ipu, session=session))
            report = protocol.SessionReport(
                id=session.id, phase="ready", ready_at=ready_at, deadline=session.deadline
            )
            (folder.sandboxes / sandbox / "control").mkdir(parents=True)
            started = {"sandbox": sandbox, "token": "t" * 32, "prepared": True, "launched": True}
            RecordStore(folder).save(
                SessionRecord(order=order, report=report, isolation="bubblewrap", **started)
            )
            # The one free IPU of each host suits none of these, so they all stay queued.
            add(types[chance.choice(["IPUx4", "IPUx4", "IPUx16"])], chance.choice(["", host.name]))
    for model, made in rows.items():
        model.objects.bulk_create(made, batch_size=500)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    return [tokens.issue(user, "benchmark")[1] for user in users[:50]]


def call_api(url, tokens):
    """One person after another lists, looks, and now and then stops a workspace and creates one."""
    import httpx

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
    }


def time_passes():
    """Before each, the head of the queue leaves, so that every place has to be written again."""
    from workspaces.changes.locks import exclusive
    from workspaces.models import Session
    from workspaces.sessions.ending import end
    from workspaces.sessions.queue import plan_queue

    times = []
    for _ in range(PASSES):
        with exclusive():
            end(Session.objects.waiting().earliest("queue_position"), "user")
        began = time.perf_counter()
        plan_queue()
        times.append(1000 * (time.perf_counter() - began))
    return {f"scheduling pass, median of {PASSES}, ms": statistics.median(times), "  the slowest": max(times)}


if __name__ == "__main__":
    print(json.dumps(run(int(sys.argv[1]))) if sys.argv[1:] else "\n".join(measure()))
