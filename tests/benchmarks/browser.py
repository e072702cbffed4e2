"""From a click on Start to the notebook on screen with its kernel ready, for someone who has been before."""

import tempfile
import time
from collections import defaultdict

from playwright.sync_api import sync_playwright

from tests.benchmarks.machine import in_turn
from tests.benchmarks.peer.hub import running_hub
from tests.benchmarks.podbay_up import podbay_up
from tests.benchmarks.report import Row
from tests.lab.visit import PAGES
from tests.support import chromium

# The page notes the moment itself: Playwright would look only every half second.
NOTE_READY = """
const watch = setInterval(() => {
  const has = (selector) => document.querySelector(selector);
  const shown = has(".jp-Notebook .cm-content") && !has("#jupyterlab-splash");
  if (shown && has("#jp-main-statusbar")?.textContent.includes("| Idle")) {
    window.readyAt = Date.now() / 1000;
    clearInterval(watch);
  }
}, 20);
"""
PAGE_ARRIVED_AT = (
    '(performance.timeOrigin + performance.getEntriesByType("navigation")[0].responseEnd) / 1000'
)


def ready_at(page):
    page.wait_for_url(lambda url: "/lab" in url.partition("?")[0], wait_until="commit")
    return page.wait_for_function("window.readyAt", polling=250).json_value()


def first_visit(side, page):
    """Leaves the notebook in Lab's saved layout, and Lab's files in the browser's cache."""
    workspace = side.prepare()
    side.sign_in(page, workspace)
    url = side.start(workspace).url
    with page.expect_response(lambda answer: "notebook:" in _saved_layout(answer.request)):
        page.goto(url + PAGES["lab"])
        ready_at(page)
    leave(side, page, workspace)
    return workspace


def leave(side, page, workspace):
    page.goto("about:blank")
    side.stop(workspace)


def measure(runs):
    seconds, to_page, in_page = (defaultdict(list) for _ in range(3))
    with (
        running_hub() as peer,
        podbay_up() as podbay,
        tempfile.TemporaryDirectory() as profile,
        sync_playwright() as playwright,
        # A profile on disk, as a person's browser has: a private one keeps no compiled code.
        playwright.chromium.launch_persistent_context(profile, **chromium.launch_options()) as context,
    ):
        context.set_default_timeout(120_000)
        context.add_init_script(NOTE_READY)
        page = context.pages[0]
        page.on("dialog", lambda dialog: dialog.accept())
        workspaces = {side: first_visit(side, page) for side in (podbay, peer)}
        for run in range(runs):
            for side in in_turn([podbay, peer], run):
                button = side.start_button(page, workspaces[side])
                podbay.settle()
                clicked_at = time.time()
                button.click(no_wait_after=True)
                seconds[side].append(ready_at(page) - clicked_at)
                to_page[side].append(page.evaluate(PAGE_ARRIVED_AT) - clicked_at)
                in_page[side].append(seconds[side][-1] - to_page[side][-1])
                leave(side, page, workspaces[side])
    return [
        Row("Click on Start → notebook ready", "s", seconds[podbay], seconds[peer], at_most=0.35),
        Row("… until Lab's page arrives", "s", to_page[podbay], to_page[peer]),
        Row("… and from then on", "s", in_page[podbay], in_page[peer]),
    ]


def _saved_layout(request):
    return (request.post_data or "") if "/api/workspaces/" in request.url else ""
