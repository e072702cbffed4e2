"""A script that is lost on the way does not leave a person in Jupyter with no countdown and no word of it."""

import math
import re

import pytest
from playwright.sync_api import Error, expect

from tests.lab.visit import BOTH, PAGES

SCRIPTS = {
    "a module of the extension": "**/podbay/static/bar.js",
    "the extension's container": "**/podbay/static/container.js",
    "Jupyter's first script": re.compile(r"/main\.\w+\.js"),
    "a later one of Jupyter's": re.compile(r"/(jlab|notebook)_core\.\w+\.js"),
}


def lose(page, script, times=math.inf):
    """Loses the script in so many loads of the page, however often each asks. Returns the set of those."""
    loads, lost = [], set()

    def answer(route):
        if len(lost) < times or len(loads) in lost:
            lost.add(len(loads))
            route.abort()
        else:
            route.fallback()

    page.on("request", lambda request: request.is_navigation_request() and loads.append(request))
    page.route(script, answer)
    return lost


def arrive(visit, interface):
    visit.page.goto(visit.session["url"] + PAGES[interface], wait_until="commit")


@pytest.mark.parametrize("interface", BOTH)
def test_the_page_loads_again_by_itself(visit, interface):
    lost = lose(visit.page, SCRIPTS["a module of the extension"], times=1)
    visit.create().open(interface)
    assert len(lost) == 1


@pytest.mark.parametrize("interface", BOTH)
@pytest.mark.full
def test_whichever_script_is_lost(visit, interface):
    visit.create().open(interface)
    for name, script in SCRIPTS.items():
        visit.page.goto("about:blank")
        lost = lose(visit.page, script, times=1)
        arrive(visit, interface)
        expect(visit.bar.get_by_role("timer"), name).to_contain_text("left")
        assert len(lost) == 1, name
        visit.page.unroute(script)


@pytest.mark.parametrize("interface", BOTH)
@pytest.mark.full
def test_a_second_loss_is_explained(visit, interface):
    page, script = visit.page, SCRIPTS["a module of the extension"]
    visit.create().open(interface)
    page.goto("about:blank")
    lost = lose(page, script)
    arrive(visit, interface)
    dialog = page.get_by_role("dialog", name="Part of this page did not load")
    expect(dialog).to_contain_text("podbay/static/plugins.js")
    expect(page.locator(".jp-Notebook .cm-content")).to_be_visible()
    visit.photograph(f"lost-script-{interface}")
    assert len(lost) == 2

    page.unroute(script)
    dialog.get_by_role("button", name="Reload").click()
    expect(visit.bar.get_by_role("timer")).to_contain_text("left")
    expect(dialog).to_have_count(0)


@pytest.mark.full
def test_a_page_that_may_hold_edits_is_never_reloaded(visit):
    visit.create().open("lab")
    visit.type("unsaved = 1")
    visit.page.on("dialog", lambda question: question.accept())
    lost = lose(visit.page, "**/late.js")
    with pytest.raises(Error):
        visit.page.add_script_tag(url="late.js")
    visit.page.wait_for_timeout(3000)  # several times the guard's own wait
    assert len(lost) == 1
    expect(visit.page.locator(".jp-Notebook .cm-content")).to_have_text("unsaved = 1")
