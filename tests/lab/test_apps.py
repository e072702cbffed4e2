"""Web apps that start in a cell, in their frame and in a tab."""

import re
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from tests.agent.sandbox.test_file_browser import PICTURE
from tests.support.installation import free_ports

LONG = 120_000
# Or it would ask servers on the internet for its own address, and report to its makers.
QUIET_STREAMLIT = "STREAMLIT_SERVER_ADDRESS=127.0.0.1 STREAMLIT_BROWSER_GATHER_USAGE_STATS=false"
APP = """
import tornado.web as web, tornado.websocket as ws
from IPython.display import IFrame
class Page(web.RequestHandler):
    def get(self):
        self.set_header("X-Frame-Options", "DENY")
        self.write('<body><script src="/static/app.js"></script>')
class Script(web.RequestHandler):
    def get(self):
        self.write("new WebSocket(`ws://${location.host}/ws`).onmessage = m => document.body.append(m.data)")
class Socket(ws.WebSocketHandler):
    def open(self):
        self.write_message("The app is here")
class Echo(web.RequestHandler):
    def post(self):
        self.write({"uri": self.request.uri, "size": len(self.request.body), **self.request.headers})
routes = [("/", Page), ("/static/app.js", Script), ("/ws", Socket), ("/healthz", Echo)]
web.Application(routes).listen(PORT, "127.0.0.1")
IFrame("http://127.0.0.1:PORT/", 400, 100)
"""
ASK = """async (address) => {
  const options = {method: "POST", body: "x".repeat(3e6), credentials: "include"};
  const answer = await fetch(address, options).catch(() => null);
  return answer?.ok ? answer.json() : "refused";
}"""


def app_frame(visit):
    """Through the gateway. Without Docker, the address that an app names would work by itself."""
    return visit.page.frame_locator(".jp-OutputArea iframe[src*='podbay-gateway/apps/']")


def in_a_tab(visit, address):
    tab = visit.page.context.new_page()
    tab.goto(address)
    return tab


def test_an_app_has_a_stable_origin_behind_the_sign_in_and_gains_nothing_elsewhere(visit):
    port = free_ports()
    visit.create().open("lab", APP.replace("PORT", str(port)))
    visit.run_cell()
    expect(app_frame(visit).get_by_text("The app is here")).to_be_visible()
    visit.photograph("app")

    gateway = urlsplit(visit.session["url"]).port
    origin = f"http://{port}.{visit.workspace['id']}.localhost:{gateway}"
    tab = in_a_tab(visit, origin)
    expect(tab.get_by_text("The app is here")).to_be_visible()
    seen = tab.evaluate(ASK, "/healthz?a=%20b")
    assert (seen["uri"], seen["size"]) == ("/healthz?a=%20b", 3e6) and not {"Authorization", "Cookie"} & set(
        seen
    )
    jupyter = visit.page.url.partition("lab/")[0]
    before = len(visit.jupyter.http.get("api/kernels").json())
    for elsewhere in (f"{jupyter}api/kernels", f"{visit.podbay.url}/api/v1/workspaces"):
        assert tab.evaluate(ASK, elsewhere) == "refused"
    assert len(visit.jupyter.http.get("api/kernels").json()) == before

    with httpx.Client(base_url=f"http://127.0.0.1:{gateway}", trust_env=False) as program:
        program.headers["Host"] = urlsplit(origin).netloc
        assert program.post("/healthz").status_code == 401
        stranger = visit.podbay.sign_up("stranger")
        assert (
            program.post("/healthz", headers={"Authorization": f"Bearer {stranger.token}"}).status_code == 404
        )
        assert "pbt_" not in program.post("/healthz", headers=visit.jupyter.headers).raise_for_status().text
        cookies = {each["name"]: each["value"] for each in tab.context.cookies(origin)}
        program.cookies.update(cookies)
        assert program.post("/healthz", headers={"Origin": origin}).status_code == 200
        assert program.post("/healthz", headers={"Origin": jupyter.partition("/s/")[0]}).status_code == 403

    visit.podbay.api.stop(visit.workspace)
    tab.reload()
    expect(tab).to_have_url(visit.workspace["console_url"])
    jupyter = visit.podbay.api.start(visit.workspace)
    tab.goto(origin)
    expect(tab.get_by_text(f"Nothing listens on port {port}")).to_be_visible()
    jupyter.kernel().run(APP.replace("PORT", str(port)))
    expect(tab.get_by_text("The app is here")).to_be_visible()


@pytest.mark.full
@pytest.mark.parametrize("image", ["pytorch", "poplar"])
def test_gradio_works_in_its_frame_and_in_a_tab(visit, image):
    source = "%env GRADIO_ANALYTICS_ENABLED=False\nimport gradio\n"
    source += "gradio.Interface(lambda word: word[::-1], 'text', 'text').launch()"
    visit.create(image=image, pip_packages=["gradio"]).open("lab", source)
    visit.run_cell()
    expect(app_frame(visit).get_by_role("button", name="Submit")).to_be_visible(timeout=LONG)
    address = visit.page.locator(".jp-OutputArea a").first.get_attribute("href")
    for app in (app_frame(visit), in_a_tab(visit, address)):
        app.get_by_role("textbox").first.fill("stressed")
        app.get_by_role("button", name="Submit").click()
        expect(app.get_by_role("textbox").last).to_have_value("desserts")
    visit.photograph(f"gradio-{image}")


@pytest.mark.full
def test_dash_works_in_its_frame(visit):
    source = """
from dash import Dash, Input, Output, html
app = Dash()
app.layout = html.Button(id="button")
app.callback(Output("button", "children"), Input("button", "n_clicks"))(lambda count: f"Clicked {count}")
app.run()
"""
    visit.create(image="pytorch", pip_packages=["dash"]).open("lab", source)
    visit.run_cell()
    app_frame(visit).get_by_text("Clicked None").click(timeout=LONG)
    expect(app_frame(visit).get_by_text("Clicked 1")).to_be_visible()


@pytest.mark.full
@pytest.mark.parametrize(
    ("package", "program", "command"),
    [
        (
            "streamlit",
            "import streamlit; streamlit.write('The app is here')",
            f"{QUIET_STREAMLIT} streamlit run app.py",
        ),
        ("panel", "import panel; panel.panel('The app is here').servable()", "panel serve app.py"),
        (
            "flask",
            "import flask; app = flask.Flask('app'); app.route('/')(lambda: 'The app is here'); app.run()",
            "python app.py",
        ),
    ],
    ids=["streamlit", "panel", "flask"],
)
def test_an_app_that_prints_its_address_opens_from_that_link(visit, package, program, command):
    visit.create(image="pytorch", pip_packages=[package]).open("lab", f"!{command}")
    visit.jupyter.write("app.py", program)
    visit.run_cell()
    with visit.page.context.expect_page() as opened:
        link = visit.page.locator(".jp-OutputArea a", has_text=re.compile("//(localhost|127)"))
        link.first.click(timeout=LONG)
    expect(opened.value.get_by_text("The app is here")).to_be_visible(timeout=LONG)
    assert visit.workspace["id"] in opened.value.url


def test_a_report_in_its_own_tab_shows_the_picture_beside_it(visit):
    visit.create().open("lab")
    (visit.files() / "a dot.png").write_bytes(PICTURE)
    visit.jupyter.write("report.html", '<p>Größe</p><img src="a%20dot.png"><audio src="private.mp3">')
    (visit.files() / "private.mp3").symlink_to("work.ipynb")
    tab = in_a_tab(visit, visit.page.url.partition("lab/")[0] + "files/report.html")
    assert tab.locator("img").evaluate("(image) => [image.naturalWidth, origin]") == [1, "null"]
    expect(tab.locator("audio")).to_have_attribute("src", "private.mp3")
    expect(tab.get_by_text("Größe")).to_be_visible()
