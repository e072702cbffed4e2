"""The countdown, Extend, saving before a stop, and what a tab says afterwards."""

import json
import re
import signal

import pytest
from playwright.sync_api import expect

from tests.lab.visit import BOTH, NOTEBOOK, notebook_with


@pytest.mark.parametrize("interface", BOTH)
def test_a_person_is_warned_extends_and_loses_no_edit_at_the_deadline(visit, interface):
    visit.create("<b>实验</b>", time_limit_seconds=3600).open(interface)
    timer, link = visit.bar.get_by_role("timer"), visit.bar.get_by_role("link")
    expect(timer).to_have_text(re.compile(r"5\d min left"))
    expect(link).to_have_text("Podbay: <b>实验</b>")
    expect(link).to_have_attribute("href", visit.workspace["console_url"])
    expect(visit.notice("This session stops")).to_have_count(0)

    visit.leave_only(14 * 60)
    expect(visit.notice("under 15 minutes")).to_be_visible()
    visit.leave_only(110)
    expect(visit.notice("under 2 minutes")).to_be_visible()
    expect(visit.notice("under 15 minutes")).to_have_count(0)
    visit.photograph(f"{interface}-two-minutes")
    visit.notice("under 2 minutes").get_by_role("button", name="Extend").click()
    expect(visit.notice("Extended by 1 h")).to_be_visible()
    expect(timer).to_have_text(re.compile(r"1 h( 1 min)? left"))
    expect(visit.notice("This session stops")).to_have_count(0)

    visit.type("never_saved_by_hand = 1")
    visit.leave_only(5)
    expect(visit.dialog).to_contain_text(re.compile("This session has ended.*time limit.*was saved"))
    assert "never_saved_by_hand" in (visit.files() / NOTEBOOK).read_text()
    visit.photograph(f"{interface}-ended")
    visit.dialog.get_by_role("button", name="Go to the workspace").click()
    visit.page.wait_for_url(visit.workspace["console_url"])


@pytest.mark.parametrize("interface", BOTH)
@pytest.mark.full
def test_extend_says_why_not_and_a_stop_from_elsewhere_saves_first(visit, interface):
    api = visit.podbay.api
    visit.create(machine_type="IPUx16").open(interface)
    api.create("Next", image="poplar", machine_type="IPUx16")
    visit.leave_only(3600)
    expect(visit.bar.get_by_role("timer")).to_have_text("59 min left")
    api.create("Last", image="poplar", machine_type="IPUx16")  # has the promises worked out again
    visit.bar.get_by_role("button", name="Extend").click()
    expect(visit.dialog).to_contain_text("Someone waiting has been promised this machine.")
    visit.dialog.get_by_role("button", name="Close").last.click()

    visit.type("typed_a_moment_ago = 1")
    api.stop(visit.workspace)
    assert "typed_a_moment_ago" in (visit.files() / NOTEBOOK).read_text()
    expect(visit.dialog).to_contain_text(re.compile("This session has ended.*admin stopped it"))
    visit.dialog.get_by_role("button", name="Stay here").click()
    expect(visit.bar.get_by_role("timer")).to_have_text("Ended")
    expect(visit.page.get_by_text("typed_a_moment_ago")).to_be_visible()
    expect(visit.dialog).to_have_count(0)


@pytest.mark.full
def test_extend_names_the_policy_and_edits_to_a_file_changed_on_disk_go_to_a_copy(visit):
    visit.create().open("lab")
    visit.sql("UPDATE workspaces_session SET time_limit_seconds = ? WHERE ended_at IS NULL", 24 * 3600)
    visit.bar.get_by_role("button", name="Extend").click()
    expect(visit.dialog).to_contain_text("at most 6 h left at a time")
    visit.page.keyboard.press("Enter")

    visit.type("mine = 1")
    visit.jupyter.write(NOTEBOOK, notebook_with("theirs = 2"))
    visit.podbay.api.stop(visit.workspace)
    [copy] = visit.files().glob("work-unsaved-*.ipynb")
    assert json.loads(copy.read_text())["cells"][0]["source"] == "mine = 1"
    assert "theirs = 2" in (visit.files() / NOTEBOOK).read_text()
    expect(visit.dialog).to_contain_text(f"were saved as {copy.name}")


@pytest.mark.full
def test_a_tab_outlives_the_gateway_and_tells_of_edits_that_a_crash_left_unsaved(visit):
    visit.create().open("lab", "print(6 * 7)")
    visit.run_cell()  # an outage while Lab is still starting its kernel gets Lab's own error
    expect(visit.page.locator(".jp-OutputArea")).to_contain_text("42")
    supervisor = visit.podbay.process
    supervisor.send_signal(signal.SIGSTOP)  # or the gateway would be back at once
    try:
        visit.podbay.service("gateway").kill()
        expect(visit.bar.get_by_role("alert")).to_have_text("Reconnecting…")
    finally:
        supervisor.send_signal(signal.SIGCONT)
    visit.leave_only(1800)
    expect(visit.bar.get_by_role("timer")).to_have_text(re.compile(r"2\d min left"))
    expect(visit.bar.get_by_role("alert")).to_have_count(0)

    assert visit.dialog.all_inner_texts() == []
    visit.type("only_in_the_tab = 1")
    visit.jupyter.kernel().send("import os, signal; os.kill(os.getppid(), signal.SIGKILL)")
    expect(visit.dialog).to_contain_text(re.compile(f"This session has ended.*{NOTEBOOK} were not saved"))
    expect(visit.dialog.get_by_role("button", name="Stay here")).to_be_focused()
