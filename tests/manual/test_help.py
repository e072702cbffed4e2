"""The console's Help, in Chromium, on a real `podbay up`."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.agent.harness import PLAIN
from tests.support.installation import running_podbay


@pytest.fixture(scope="module")
def podbay():
    with running_podbay(PLAIN) as podbay:
        yield podbay


def test_help_can_be_read_and_searched_with_nothing_from_elsewhere(podbay, page):
    podbay.sign_in(page)
    requested, complaints = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))

    page.get_by_role("navigation", name="Main").get_by_role("link", name="Help").click()
    page.get_by_role("main").get_by_role("link", name="train your first model").click()
    page.wait_for_load_state()
    widths = page.locator("main img").evaluate_all("pictures => pictures.map(each => each.naturalWidth)")
    assert widths and all(widths)

    for words, wanted in [
        ("PODBAY_TRASH_DAYS", "Settings: Sessions and jobs"),
        ("restore --data-dir", "podbay restore"),
        ("<b>backOffLimit:", "IPUJob files: Restarts"),
    ]:
        page.get_by_role("searchbox").fill(words)
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text(words)
        expect(page.locator("#results li:nth-child(-n+3)", has_text=wanted).first).to_be_visible()
    page.get_by_role("link", name="IPUJob files: Restarts").click()
    expect(page).to_have_url(f"{podbay.url}/help/reference/ipujob.html#restarts")

    assert not complaints  # what the content security policy blocks is reported here
    assert not [url for url in requested if not url.startswith(podbay.url)]


def test_every_page_fits_a_phone(podbay, page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{podbay.url}/help/", timeout=120_000)
    page.get_by_role("link", name="Contents").click()
    links = page.get_by_role("navigation", name="Manual").get_by_role("link")
    expect(links.first).to_be_in_viewport()
    addresses = {link.partition("#")[0] for link in links.evaluate_all("links => links.map(a => a.href)")}
    assert f"{podbay.url}/help/reference/api.html" in addresses
    too_wide = []
    for address in sorted(addresses):
        page.goto(address)
        if page.evaluate("document.documentElement.scrollWidth") > 360:
            too_wide.append(address)
    assert not too_wide


def test_the_reference_has_every_route_and_the_defaults_rather_than_this_servers_settings(podbay):
    def read(path):
        return httpx.get(f"{podbay.url}{path}", trust_env=False, timeout=120).raise_for_status()

    reference = read("/help/reference/api.html").text
    for path, methods in read("/api/v1/openapi.json").json()["paths"].items():
        for method in methods:
            assert f"<code>{method.upper()} {path.removeprefix('/api/v1')}</code>" in reference
    assert "podbay admin hosts drain" in read("/help/reference/client.html").text
    assert podbay.variables["PODBAY_HOST_WARM_SANDBOXES"] == "0"
    settings = read("/help/reference/settings.html").text
    assert "<code>PODBAY_HOST_WARM_SANDBOXES=2</code>" in settings


@pytest.mark.parametrize("path", ["absent.html", "reference/", "..%2Fmkdocs.yml", "%2Fetc%2Fpasswd"])
def test_only_the_manuals_own_files_are_served(podbay, path):
    assert httpx.get(f"{podbay.url}/help/{path}", trust_env=False, timeout=120).status_code == 404
