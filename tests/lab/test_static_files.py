"""Jupyter's scripts come from the gateway's own toolkit, compressed, and are kept between sessions."""

import json
import re

import httpx
import pytest

from podbay.gateway import static_files
from tests.lab.visit import BOTH

LOADED = """performance.getEntriesByType("resource")
    .filter(entry => /\\.js(\\?|$)/.test(entry.name))
    .map(entry => [new URL(entry.name).pathname, entry.transferSize, entry.decodedBodySize])"""


def page_config(jupyter, toolkits):
    page = jupyter.http.get("lab", headers={static_files.TOOLKITS_HEADER: toolkits}).text
    return json.loads(re.search(r'id="jupyter-config-data"[^>]*>(.*?)</script>', page)[1])


@pytest.fixture
def jupyter(podbay):
    yield podbay.api.jupyter(podbay.api.create(image="poplar"))
    podbay.api.clear()


@pytest.fixture
def toolkits():
    return static_files.offer()[static_files.TOOLKITS_HEADER]


@pytest.mark.parametrize("interface", BOTH)
@pytest.mark.full
def test_a_second_session_downloads_no_script_again(visit, interface):
    visit.page.add_init_script("performance.setResourceTimingBufferSize(2000)")
    visit.create().open(interface)
    first = visit.page.evaluate(LOADED)
    assert all(path.startswith("/static/toolkit-") for path, _, _ in first)
    assert 0 < sum(sent for _, sent, _ in first) < sum(size for _, _, size in first) / 2

    visit.page.goto("about:blank")
    visit.podbay.api.stop(visit.workspace)
    visit.podbay.api.start(visit.workspace)
    visit.open(interface)
    known = {path for path, _, _ in first}
    again = [sent for path, sent, _ in visit.page.evaluate(LOADED) if path in known]
    assert len(again) > len(known) / 2 and not any(again)


def test_the_sandbox_serves_what_the_gateway_lacks(jupyter, toolkits):
    assert page_config(jupyter, toolkits)["fullLabextensionsUrl"].startswith("/static/toolkit-")
    for others in ("", "toolkit-000000000000"):
        config = page_config(jupyter, others)
        assert config["fullStaticUrl"] == config["baseUrl"] + "static/lab"
        assert config["fullLabextensionsUrl"] == config["baseUrl"] + "lab/extensions"

    manifest = {"name": "mine", "version": "1.0.0", "jupyterlab": {"_build": {"load": "static/mine.js"}}}
    jupyter.write("package.json", json.dumps(manifest))
    jupyter.terminal().run("install -D -t $VIRTUAL_ENV/share/jupyter/labextensions/mine package.json")
    config = page_config(jupyter, toolkits)
    assert config["fullStaticUrl"].startswith("/static/toolkit-")
    assert config["fullLabextensionsUrl"] == config["baseUrl"] + "lab/extensions"


def test_only_a_toolkits_published_files_are_served(jupyter, toolkits):
    shared = page_config(jupyter, toolkits)["fullStaticUrl"]
    with httpx.Client(base_url=jupyter.url.partition("/s/")[0], trust_env=False) as anyone:
        packed = anyone.get(f"{shared}/bootstrap.js")
        plain = anyone.get(f"{shared}/bootstrap.js", headers={"Accept-Encoding": "identity"})
        assert (packed.headers["Content-Encoding"], plain.headers.get("Content-Encoding")) == ("gzip", None)
        assert packed.content == plain.content == jupyter.http.get("static/lab/bootstrap.js").content
        for wrong in ("missing.js", "%2e%2e/settings/overrides.json", "%2fetc/hostname", "%00", "x" * 300):
            assert anyone.get(f"{shared}/{wrong}").status_code == 404
        assert anyone.get("/static/toolkit-000000000000/lab/bootstrap.js").status_code == 404


def test_a_gateway_offers_only_finished_toolkits(tmp_path, monkeypatch):
    monkeypatch.setenv("PODBAY_CACHE_DIR", str(tmp_path))
    assert static_files.offer() == {static_files.TOOLKITS_HEADER: ""}
    for name in ("toolkit-aaaaaaaaaaaa", "toolkit-bbbbbbbbbbbb"):
        (tmp_path / "builds" / name).mkdir(parents=True)
    (tmp_path / "builds/toolkit-bbbbbbbbbbbb/.podbay-built").touch()
    assert static_files.offer() == {static_files.TOOLKITS_HEADER: "toolkit-bbbbbbbbbbbb"}
