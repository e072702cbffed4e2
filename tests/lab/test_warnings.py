"""Set-up, disk, memory and idleness."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.agent.harness import BUBBLEWRAP
from tests.lab.visit import Visit
from tests.support.installation import running_podbay

pytestmark = pytest.mark.full

IDLE_SECONDS = 8


def test_a_set_up_warning_is_announced_once_with_the_log_one_click_away(visit):
    page = visit.page
    visit.create(pip_packages=["./no-such-folder"]).open("lab")
    warning = visit.podbay.api("GET", f"/workspaces/{visit.workspace['id']}")["warnings"][0]
    with page.expect_popup() as popup:
        visit.notice(warning[:60]).get_by_role("button", name="Show the log").click()
    expect(popup.value.locator("#log")).to_contain_text("no-such-folder")
    popup.value.close()

    visit.open("notebook")
    visit.bar.get_by_role("button", name="1 warning").click()
    expect(visit.dialog).to_contain_text(warning)
    expect(visit.dialog.get_by_role("link", name="Show the log")).to_be_visible()
    expect(visit.notice(warning[:60])).to_have_count(0)


def test_running_out_of_memory_and_of_disk_is_said_with_the_limit(page):
    with running_podbay(BUBBLEWRAP, PODBAY_QUOTA_DISK_GIB="0.0625") as podbay:
        visit = Visit(podbay, page)
        visit.sql("UPDATE workspaces_machinetype SET memory_bytes = ?", 512 * 2**20)
        visit.create().open("lab", "import time; hoard = [b'x' * 2**26 for _ in range(12)]; time.sleep(60)")
        page.get_by_role("menuitem", name="Settings").click()
        for name in ("Theme", "JupyterLab Dark"):
            page.locator(".lm-Menu-itemLabel").get_by_text(name, exact=True).click()
        terminal = visit.jupyter.terminal()
        terminal.run("head -c 80M /dev/zero > big")
        expect(visit.notice("over its disk quota of 64 MiB")).to_be_visible()
        visit.bar.get_by_role("button", name="IPUx4").click()
        visit.photograph("lab-dark")
        terminal.run("rm big")
        expect(visit.notice("disk quota")).to_have_count(0)

        visit.run_cell()
        expect(visit.notice("Out of memory")).to_contain_text("The limit is 512 MiB")


def test_typing_keeps_a_session_and_a_forgotten_tab_is_warned_and_stopped(page):
    with running_podbay(BUBBLEWRAP, PODBAY_IDLE_LIMIT_SECONDS=str(IDLE_SECONDS)) as podbay:
        visit = Visit(podbay, page).create()
        job = podbay.api.jupyter(visit.workspace).terminal()
        job.type("sleep 600\n")  # for as long as the page takes to load
        visit.open("lab")
        visit.bar.get_by_role("button", name="IPUx4").click()  # the panel's polling must not count
        job.type("\x03")

        visit.type("")
        until = time.monotonic() + IDLE_SECONDS * 1.5
        while time.monotonic() < until:
            page.keyboard.type("#", delay=500)
        assert podbay.api.session_in(visit.workspace, "running")

        expect(visit.notice("This session is idle")).to_be_visible()
        visit.notice("This session is idle").get_by_role("button", name="Keep it running").click()
        warned_for = visit.jupyter.status()["idle_deadline"]
        expect(visit.dialog).to_contain_text(re.compile("This session has ended.*was idle"))
        assert time.time() > warned_for - 1
        assert "####" in (visit.files() / "work.ipynb").read_text()
