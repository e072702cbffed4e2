"""Working on the files while the workspace waits for IPUs."""

import re

import pytest
from playwright.sync_api import expect

from tests.agent.control_plane import eventually
from tests.lab.visit import BOTH, NOTEBOOK


@pytest.mark.parametrize("interface", BOTH)
@pytest.mark.full
def test_a_waiting_person_sees_their_place_and_switches_when_their_turn_comes(visit, interface):
    api, page = visit.podbay.api, visit.page
    holder = api.create("Holder", image="poplar", machine_type="IPUx16", time_limit_seconds=3600)
    api.session_in(holder, "running", seconds=1100)
    path = f"/workspaces/{visit.create(interface=interface).workspace['id']}"
    api("POST", f"{path}/open-files")
    eventually(lambda: api("GET", path)["files_session"]["url"], "the session without IPUs")
    visit.open(interface)
    expect(visit.bar.get_by_role("status")).to_contain_text("Number 1 in the queue for IPUx4, by ")
    visit.bar.get_by_role("button", name="No IPUs").click()
    expect(page.get_by_role("region", name="IPUs")).to_contain_text("This session has no IPUs")
    visit.photograph(f"{interface}-queued")

    visit.type("written_while_waiting = 1")
    api.stop(holder)
    expect(page).to_have_title(re.compile("^● Your turn: work"))
    expect(visit.bar.get_by_role("button", name="Switch to IPUx4")).to_be_visible()
    visit.photograph(f"{interface}-turn")
    visit.notice("It is your turn").get_by_role("button", name="Switch").click()
    expect(visit.bar.get_by_role("button", name="IPUx4 (simulated)")).to_be_visible()
    expect(page).not_to_have_title(re.compile("Your turn"))
    assert "written_while_waiting" in (visit.files() / NOTEBOOK).read_text()
