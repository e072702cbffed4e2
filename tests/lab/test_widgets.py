"""Widgets of both versions, and extensions that pip installs."""

import re

import pytest
from playwright.sync_api import expect

LONG = 180_000
WIDGETS = """
import ipywidgets as w
bar, button, upload = w.IntProgress(3, max=4), w.Button(description="More"), w.FileUpload()
button.on_click(lambda _: setattr(bar, "description", f"Version {w.__version__[0]}"))
upload.observe(lambda _: setattr(button, "description", f"Got {len(upload.value)}"), "value")
tabs = w.Tab([w.VBox([bar, button, upload], layout={"border": "3px solid red"})])
tabs.set_title(0, "First")
tabs
"""


@pytest.mark.parametrize("version", ["7.7.2", pytest.param("8.*", marks=pytest.mark.full)])
def test_widgets_are_drawn_as_soon_as_pip_has_installed_them(visit, version):
    visit.create(image="pytorch").open("lab", f"!pip install -q 'ipywidgets=={version}'{WIDGETS}")
    visit.run_cell()
    output = visit.page.locator(".jp-OutputArea")
    output.get_by_role("button", name="More").click(timeout=LONG)
    expect(output.get_by_text(f"Version {version[0]}")).to_be_visible()
    expect(output.locator(".progress-bar")).to_have_attribute("style", re.compile("75%"))
    expect(output.get_by_role("tab", name="First")).to_be_visible()
    expect(output.locator(".widget-vbox")).to_have_css("border-top-width", "3px")
    with visit.page.expect_file_chooser() as chooser:
        output.get_by_role("button", name="Upload").click()
    chooser.value.set_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"a"})
    expect(output.get_by_role("button", name="Got 1")).to_be_visible()
    visit.photograph(f"widgets-{version[0]}")


@pytest.mark.full
def test_an_extension_loads_after_a_reload_unless_it_has_a_server_part(visit):
    visit.create().open("lab", "!pip install -q --no-deps jupyterlab-night jupyter-resource-usage")
    visit.run_cell()
    expect(
        visit.notice("jupyter-resource-usage is left out").or_(
            visit.notice("jupyter_resource_usage is left out")
        )
    ).to_be_visible(timeout=LONG)
    asked = []
    visit.page.on("request", lambda request: asked.append(request.url))
    with visit.page.expect_event("load"):
        visit.notice("Reload the page to use jupyterlab-night").get_by_text("Save and reload").click()
    expect(visit.page.locator(".jp-Notebook")).to_be_visible()
    expect(visit.page.locator("#jupyterlab-splash")).to_have_count(0)
    visit.page.get_by_role("menuitem", name="Settings").click()
    visit.page.get_by_role("menu").get_by_text("Theme", exact=True).click()
    expect(visit.page.get_by_role("menu").get_by_text("JupyterLab Night")).to_be_visible()
    assert not [url for url in asked if "resource-usage" in url or "api/metrics" in url]
