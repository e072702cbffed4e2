"""The manual's nginx example, in front of a real Podbay, under names that browsers keep on loopback."""

import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from deploy.images import CHECKOUT
from tests.agent.harness import BUBBLEWRAP
from tests.lab.visit import NOTEBOOK, notebook_with
from tests.ssh.laptop import Laptop
from tests.support.installation import SessionJupyter, free_ports, running_podbay
from tests.support.needs import need

CONSOLE, GATEWAY = "podbay.localhost", "notebooks.localhost"
UPLOAD = """async () => {
    const model = {type: "file", format: "text", content: "x".repeat(20e6)};
    const address = location.pathname.split("lab/")[0] + "api/contents/large.txt";
    return (await fetch(address, {method: "PUT", body: JSON.stringify(model)})).status;
}"""
APP = """
from tornado import web
class Page(web.RequestHandler):
    def get(self):
        self.write("The app is here")
web.Application([("/", Page)]).listen(7000, "127.0.0.1")
"""


@contextmanager
def nginx(folder, port, podbay_port):
    page = (CHECKOUT / "docs/operators/fleet.md").read_text()
    example = re.search(r"```nginx\n(.*?)```", page, re.DOTALL)[1]
    ours = {
        "podbay.example.org": CONSOLE,
        "notebooks.example.net": GATEWAY,
        "/etc/ssl/podbay": folder,
        "443": f"127.0.0.1:{port}",
        "8000": podbay_port,
        "8001": podbay_port + 1,
    }
    example = re.sub("|".join(map(re.escape, ours)), lambda found: str(ours[found[0]]), example)
    (folder / "nginx.conf").write_text(f"daemon off; pid {folder}/pid; events {{}} http {{ {example} }}")
    certify = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out fullchain.pem"
    )
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", folder / "nginx.conf"]) as server:
        try:
            yield
        finally:
            server.terminate()


@pytest.mark.full
@pytest.mark.parametrize("workspace_domain", [GATEWAY, "none"])
def test_a_person_signs_in_starts_a_workspace_and_runs_a_cell(browser, tmp_path, workspace_domain):
    need("nginx", shutil.which("nginx"), "apt install nginx")
    port = free_ports()
    settings = {
        "PODBAY_CONSOLE_URL": f"https://{CONSOLE}:{port}",
        "PODBAY_GATEWAY_URL": f"https://{GATEWAY}:{port}",
        "PODBAY_WORKSPACE_DOMAIN": workspace_domain,
        "PODBAY_PROXY_COUNT": "1",
    }
    with (
        running_podbay("docker", **settings) as podbay,
        nginx(tmp_path, port, podbay.port),
        browser.new_context(ignore_https_errors=True) as context,
    ):
        podbay.api.http.headers["X-Forwarded-Proto"] = "https"  # this client goes round nginx
        workspace = podbay.api.create(start=False)
        page = context.new_page()
        page.set_default_timeout(120_000)
        assert "max-age=" in page.goto(podbay.sign_in_link).headers["strict-transport-security"]
        podbay.sign_in(page)
        page.get_by_role("button", name="Start", exact=True).click()
        own_origin = f"{workspace['id']}." if workspace_domain != "none" else ""
        page.wait_for_url(f"https://{own_origin}{GATEWAY}:{port}/s/*/lab**")

        path = re.search(r"/s/\w+/", page.url)[0]
        jupyter = SessionJupyter(f"http://127.0.0.1:{podbay.port + 1}{path}", podbay.api.token)
        jupyter.write(NOTEBOOK, notebook_with("print(6 * 7)"))
        page.goto(f"https://{own_origin}{GATEWAY}:{port}{path}lab/tree/{NOTEBOOK}")
        page.get_by_text(re.compile(r"\| Idle")).wait_for()
        page.locator(".jp-Notebook .cm-content").click()
        page.keyboard.press("Control+Enter")
        expect(page.locator(".jp-OutputArea-output")).to_have_text("42", timeout=60_000)
        assert page.evaluate(UPLOAD) == 201

        jupyter.kernel().run(APP)
        page.goto(f"https://{own_origin}{GATEWAY}:{port}{path}podbay-gateway/apps/7000/")
        expect(page.get_by_text("The app is here")).to_be_visible()
        assert page.url.startswith(f"https://7000-{own_origin}" if own_origin else f"https://{GATEWAY}")
        insecure = {cookie["name"] for cookie in context.cookies() if not cookie["secure"]}
        assert insecure <= {"_xsrf"}  # Jupyter's own, which admits nobody


@pytest.mark.full
def test_ssh_passes_nginx_and_checks_its_certificate(tmp_path):
    need("nginx", shutil.which("nginx"), "apt install nginx")
    port = free_ports()
    with (
        running_podbay(BUBBLEWRAP, PODBAY_GATEWAY_URL=f"https://localhost:{port}") as podbay,
        nginx(tmp_path, port, podbay.port),
        Laptop(podbay, podbay.api, tmp_path / "home", "token") as laptop,
    ):
        podbay.api.create("Work", start=False)
        assert "CERTIFICATE_VERIFY_FAILED" in laptop.refusal("work.podbay")
        laptop.variables["SSL_CERT_FILE"] = str(tmp_path / "fullchain.pem")
        assert laptop.run("ssh", "work.podbay", "head -c 20M /dev/zero | tr '\\0' x") == "x" * 20 * 2**20
