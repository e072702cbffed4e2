"""Thirty participants who start together inside a reservation, until the last has a first cell's result."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from tests.benchmarks.machine import timed
from tests.benchmarks.podbay_up import podbay_up
from tests.benchmarks.report import Row
from tests.benchmarks.starts import warm_up
from tests.support.installation import SessionJupyter

PARTICIPANTS = 30
MOST_RUNS = 3  # each warms thirty sandboxes


def measure(runs):
    last = []
    with podbay_up(PODBAY_HOST_IPUS="32") as podbay:
        warm_up(podbay)
        project = podbay.api("POST", "/projects", {"name": "Course"})["id"]
        students = [podbay.installation.sign_up(f"student{n}") for n in range(PARTICIPANTS)]
        for n in range(PARTICIPANTS):
            podbay.api("PUT", f"/projects/{project}/members/student{n}", {"role": "participant"})
        podbay.pool = PARTICIPANTS
        for _ in range(min(runs, MOST_RUNS)):
            now = datetime.now(UTC)
            period = {"starts_at": now.isoformat(), "ends_at": (now + timedelta(hours=2)).isoformat()}
            reservation = podbay.api(
                "POST", "/reservations", {"project": project, "ipus": PARTICIPANTS, **period}
            )
            podbay.settle()  # for the sandboxes that are warmed in the minutes before a lesson
            with ThreadPoolExecutor(PARTICIPANTS) as threads:
                last.append(timed(lambda: list(threads.map(_first_cell, students))))
            podbay.api("DELETE", f"/reservations/{reservation['id']}")
            podbay.api.clear()
    return [Row("Thirty participants at once, in a reservation", "s", last, limit=30)]


def _first_cell(student):
    session = student.create(project="Course", template="using-ipus", machine_type="IPUx1")["session"]
    with student.http.stream("GET", f"/sessions/{session['id']}/events") as events:
        states = (json.loads(line[6:]) for line in events.iter_lines() if line.startswith("data: "))
        url = next(each["url"] for each in states if each.get("state") == "running")
    kernel = SessionJupyter(url, student.token).kernel()
    assert kernel.run("print(6 * 7)") == "42"
    kernel.socket.shutdown()
