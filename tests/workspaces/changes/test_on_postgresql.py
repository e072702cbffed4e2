"""The tests in this process use SQLite. These run some of them again, on a fleet's database."""

import os
import subprocess
import sys

import pytest
from django.db import connection

from tests.support.postgres import running_postgres

LOCKS = ["tests/workspaces/changes/test_locks.py"]
CONTROL_PLANE = ["tests/workspaces", "tests/platform", "tests/admin/test_reports.py"]


@pytest.mark.skipif(connection.vendor == "postgresql", reason="this is that run")
@pytest.mark.parametrize(
    "paths", [pytest.param(LOCKS, id="locks"), pytest.param(CONTROL_PLANE, id="all", marks=pytest.mark.full)]
)
def test_on_postgresql(paths):
    with running_postgres() as server:
        done = subprocess.run(
            [
                sys.executable,
                "-m",
                "pytest",
                "-m",
                "not full",
                "-p",
                "no:cacheprovider",
                "--tb=short",
                *paths,
            ],
            env={**os.environ, "PODBAY_TEST_DATABASE_URL": server.url},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
