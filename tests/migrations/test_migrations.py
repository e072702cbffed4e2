"""What migrations make of release 0.1.0's rows, in cases that its stored data folder lacks."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support.postgres import running_postgres


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def migrated(request, tmp_path_factory):
    with ExitStack() as stack:
        url = stack.enter_context(running_postgres()).url if request.param == "postgresql" else ""
        variables = {
            "PATH": os.environ["PATH"],
            "PODBAY_DATA_DIR": str(tmp_path_factory.mktemp("data")),
            "PODBAY_DATABASE_URL": url,
        }
        return json.loads(subprocess.check_output([sys.executable, "-m", "tests.migrations.old_rows"], env=variables))


def test_a_home_counts_as_shared_if_another_person_could_ever_enter_it(migrated):
    assert migrated["shared homes"] == [["Left"], ["Taken along"]]
    assert migrated["owners of homes"] == [["owner"]]


def test_own_secrets_stay_out_of_what_came_from_somebody_else(migrated):
    assert migrated["withheld"] == [["Inherited (fork)", "owner"], ["Inherited", "owner"]]


def test_what_was_purged_leaves_the_trash_with_its_logs_and_the_rest_stays(migrated):
    assert migrated["trash"] == migrated["logs"] == [["Waiting"]]
    assert migrated["purges"] == [["Due"]]


def test_workspaces_keep_their_settings_and_a_workers_folder_is_only_a_volume(migrated):
    assert migrated["workspaces"] == [
        ["Extended", "IPUx4", 7200, "notebook"],
        ["Queued", "IPUx4", 7200, "lab"],
        ["Shortened", "IPUx4", 7200, "lab"],
    ]
    assert migrated["jobs' volumes"] == [["Worker", "job"]]


def test_live_sessions_keep_their_ipus_their_places_and_their_servers(migrated):
    assert migrated["sessions"] == [
        ["Extended", "notebook", 3000, 4, True, None, None, 81, "secret"],
        ["Queued", "files", 3600, 0, True, None, None, 82, "secret"],
        ["Queued", "notebook", 3600, None, None, 2, 7, None, None],
        ["Shortened", "notebook", 5000, 8, True, None, None, None, None],
        ["Worker", "job", 3600, 12, True, None, None, None, None],
    ]


def test_the_counters_go_on_from_the_old_history(migrated):
    assert migrated["ended"] == 3
