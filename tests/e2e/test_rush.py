"""Fifty people ask for the same sixteen IPUs in the same instant."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from threading import Barrier

import psycopg
import pytest

from tests.agent.harness import PLAIN
from tests.support.installation import running_podbay
from tests.support.postgres import running_postgres

PARTITIONS = "SELECT first_ipu FROM workspaces_allocation"


@pytest.mark.parametrize("database", [pytest.param("sqlite", marks=pytest.mark.full), "postgresql"])
def test_fifty_simultaneous_starts_grant_no_ipu_twice(database):
    with ExitStack() as stack:
        url = stack.enter_context(running_postgres()).url if database == "postgresql" else ""
        podbay = stack.enter_context(running_podbay(PLAIN, PODBAY_DATABASE_URL=url))
        workspaces, together = [podbay.api.create(str(n), start=False) for n in range(25)], Barrier(50)

        def start(n):
            together.wait()
            if n % 2:
                return podbay.api.http.post("/workspaces", json={"name": "new"}).status_code
            return podbay.api.http.post(f"/workspaces/{workspaces[n // 2]['id']}/start").status_code

        with ThreadPoolExecutor(50) as pool:
            assert set(pool.map(start, range(50))) == {200, 201}

        sessions = [each["session"] for each in podbay.api("GET", "/workspaces")["items"]]
        assert sorted(each["queue_position"] for each in sessions if not each["host"]) == list(range(1, 47))
        connection = psycopg.connect(url) if url else sqlite3.connect(podbay.data / "control/podbay.sqlite3")
        with closing(connection):
            assert sorted(row[0] for row in connection.execute(PARTITIONS)) == [0, 4, 8, 12]
        assert podbay.api.ipus_free() == 0
        assert "Traceback" not in podbay.logs()
