"""Who holds each IPU, and freeing it."""

import re

import pytest
from playwright.sync_api import expect

from tests.lab.visit import BOTH, NOTEBOOK

ATTACH = """from ipusim import devices
lease = devices.acquire(2, model="<Net>", memory_bytes=[300 * 2**20, 2**20])"""
TAKE_ALL = "from ipusim import devices; print(devices.acquire(4, model='Next').held)"


@pytest.mark.parametrize("interface", BOTH)
def test_the_panel_names_the_notebook_that_holds_an_ipu_and_frees_it(visit, interface):
    page = visit.page
    visit.create().open(interface, ATTACH)
    visit.bar.get_by_role("button", name="IPUx4 (simulated)").click()
    panel = page.get_by_role("region", name="IPUs")
    rows = panel.get_by_role("listitem")
    expect(rows).to_have_text([f"IPU {ipu}Free" for ipu in range(4)])
    expect(panel).to_contain_text("These IPUs are simulated")

    visit.run_cell()
    expect(rows.first).to_have_text(re.compile(rf"IPU 0Free it{NOTEBOOK}<Net>, PID \d+About 300 MiB of 89"))
    expect(rows.nth(1)).to_contain_text("About 1 MiB")
    visit.photograph(f"{interface}-ipus")
    with pytest.raises(AssertionError, match="Failed to acquire"):
        visit.jupyter.run(TAKE_ALL)

    panel.get_by_role("button", name="Free IPU 1").click()
    visit.dialog.get_by_role("button", name="Free it").click()
    expect(rows).to_have_text([f"IPU {ipu}Free" for ipu in range(4)])
    assert visit.jupyter.run(TAKE_ALL) == "True"


def test_the_panels_routes_explain_what_goes_wrong(podbay):
    jupyter = podbay.api.jupyter(podbay.api.create(image="poplar", machine_type="IPUx1"))
    assert jupyter.http.post("podbay/ipus/1/free").json()["message"] == "This session has no IPU 1."
    for script, cause in [("echo broken >&2; exit 3", "broken"), ("echo []", "its report cannot be read")]:
        jupyter.write("tool", f"#!/bin/sh\n{script}\n")
        jupyter.terminal().run("install tool $VIRTUAL_ENV/bin/gc-monitor")
        assert jupyter.http.get("podbay/ipus").json()["message"].startswith(f"gc-monitor failed: {cause}.")
    podbay.api.clear()
