"""A real `podbay up` in its own process, and its API as a script sees it."""

import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from types import SimpleNamespace

import httpx
import psutil

from tests.agent.control_plane import eventually
from tests.agent.harness import ORDINARY_UID, Host, open_folder, ordinary_user, python_for_anyone, require
from tests.agent.jupyter import Jupyter
from workspaces import paths
from workspaces.filesystem import remove_tree

PASSWORD = "a long test password"


def free_ports(count=4):
    """The first of some free ports, below the range that outgoing connections take theirs from."""
    while True:
        port = 20000 + int.from_bytes(os.urandom(2)) % 10000
        with ExitStack() as bound:
            try:
                for each in range(port, port + count):
                    bound.enter_context(socket.socket()).bind(("127.0.0.1", each))
            except OSError:
                continue
        return port


class SessionJupyter(Jupyter):
    """Through the gateway, with a personal token."""

    def __init__(self, url, token):
        self.url, self.headers = url, {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(
            base_url=url, headers=self.headers, timeout=60, trust_env=False, verify=False
        )


class Client:
    def __init__(self, url, token):
        self.url, self.token = url, token
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(
            base_url=f"{url}/api/v1", headers=headers, timeout=90, trust_env=False, verify=False
        )

    def __call__(self, method, path, body=None):
        response = self.http.request(method, path, json=body)
        assert response.is_success, response.text
        return (
            response.json()
            if "json" in response.headers.get("Content-Type", "") and response.content
            else response.text
        )

    def create(self, name="Test", **recipe):
        return self("POST", "/workspaces", {"name": name, **recipe})

    def session_in(self, workspace, *states, seconds=180):
        """Its session, once that is in one of the states."""
        session = {}

        def arrived():
            session.update(self("GET", f"/workspaces/{workspace['id']}")["session"])
            assert session["state"] in states or not session["ended_at"], session
            return session["state"] in states

        eventually(arrived, lambda: f"{states}: {session}", seconds=seconds)
        return session

    def jupyter(self, workspace):
        return SessionJupyter(self.session_in(workspace, "running", seconds=1100)["url"], self.token)

    def start(self, workspace, **options):
        self("POST", f"/workspaces/{workspace['id']}/start", options)
        return self.jupyter(workspace)

    def stop(self, workspace):
        self("POST", f"/workspaces/{workspace['id']}/stop")
        return self.session_in(workspace, "stopped", "failed")

    def submit(self, content):
        answer = self.http.post("/jobs", content=content, headers={"Content-Type": "application/yaml"})
        assert answer.status_code == 201, answer.text
        return answer.json()

    def ipus_free(self):
        return sum(host["ipus_free"] for host in self("GET", "/admin/hosts")["items"])

    def clear(self):
        for kind in ("workspaces", "jobs", "deployments"):
            for each in self("GET", f"/{kind}?limit=500")["items"]:
                self("DELETE", f"/{kind}/{each['id']}")


class Console(httpx.Client):
    """Its pages and forms, with no browser."""

    def __init__(self, url):
        super().__init__(base_url=url, follow_redirects=True, trust_env=False, timeout=60)

    def submit(self, path, **fields):
        csrf = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', self.get(path).text)[1]
        return self.post(path, data={"csrfmiddlewaretoken": csrf, **fields}).text


class Installation:
    """`mode` is one of `tests.agent.harness.MODES`; `settings` are variables."""

    def __init__(self, mode, *, command=None, **settings):
        require(mode)
        self.mode, self.root, self.port = mode, open_folder(), free_ports()
        self.data, self.url = self.root / "data", f"http://127.0.0.1:{self.port}"
        self.command, self.user, self.process = command or [sys.executable, "-P", "-m", "podbay"], {}, None
        self.variables = {
            **{
                name: value
                for name, value in os.environ.items()
                if not name.startswith(("PODBAY_", "DJANGO_"))
            },
            "PODBAY_CACHE_DIR": str(paths.cache_dir()),
            "PODBAY_SANDBOX_USER_NAMESPACES": str(not mode.startswith("plain")),
            "PODBAY_HOST_WARM_SANDBOXES": "0",
            "PODBAY_UNISOLATED_SESSIONS": "everyone",  # most tests use plain processes, which are quickest
            **settings,
        }
        if mode.endswith("-user") and os.geteuid() == 0:
            self._become_ordinary_user()

    def _become_ordinary_user(self):
        self.start()  # root builds, for the shared cache is root's
        self.stop()
        remove_tree(self.data)
        folder, variables = python_for_anyone()
        subprocess.run(
            ["cp", "-r", paths.bundled("images").parent / "platform/podbay", folder / "code"], check=True
        )
        os.chown(self.root, ORDINARY_UID, ORDINARY_UID)
        self.variables |= variables | {"HOME": str(self.root), "PATH": os.defpath}
        self.command = [folder / "python", "-P", "-m", "podbay"]
        self.user = ordinary_user(self.mode)

    def arguments(self):
        runtime = "docker" if self.mode.startswith("docker") else "process"
        return [*self.command, "up", "--data-dir", self.data, "--port", str(self.port), "--runtime", runtime]

    def start(self):
        with (self.root / "up.log").open("w") as log:
            options = {"stdout": log, "stderr": log, "cwd": self.root, **self.user}
            self.process = subprocess.Popen(self.arguments(), env=self.variables, **options)

        def ready():
            assert self.process.poll() is None, self.logs()
            return "Press Ctrl-C" in self.output

        eventually(ready, self.logs, seconds=1100)
        self.api = Client(self.url, (self.data / "admin-token").read_text().strip())

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(90)

    @property
    def output(self):
        return (self.root / "up.log").read_text()

    @property
    def sign_in_link(self):
        return re.search(r"http\S+/accounts/link/\S+", self.output)[0]

    def sign_in(self, page):
        """As the administrator, in a browser. It spends the link."""
        page.goto(self.sign_in_link)
        page.get_by_role("button", name="Sign in as").click()
        page.wait_for_url(re.compile("//[^/]+/$"))

    def logs(self):
        return "\n".join([self.output, *(log.read_text()[-3000:] for log in self.data.glob("logs/*.log"))])

    def service(self, name):
        """The running process of redis, web, gateway or host, if there is one."""
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                is_named = child.name() in (f"podbay-{name}", f"{name}-server")
                if is_named and child.status() != psutil.STATUS_ZOMBIE:
                    return child
        return None

    def recorded(self, column):
        """Of the installation's own row."""
        return self.rows(f"SELECT {column} FROM workspaces_installation")[0][0]

    def rows(self, query):
        """Read-only, or root would leave files that the owner cannot write."""
        address = f"file:{self.data}/control/podbay.sqlite3?mode=ro"
        with closing(sqlite3.connect(address, uri=True)) as database:
            return database.execute(query).fetchall()

    def sandboxes(self):
        """What really runs, asked of Docker or of Linux."""
        label = self.recorded("label")
        host = Host.__new__(Host)
        host.mode, host.plane = self.mode, SimpleNamespace(installation=label)
        return host.sandboxes()

    def podbay(self, *arguments, **options):
        """Run a client command as the administrator."""
        variables = {**self.variables, "PODBAY_URL": self.url, "PODBAY_TOKEN": self.api.token}
        options = {"env": variables, "capture_output": True, "text": True, "timeout": 300, **options}
        return subprocess.run([*self.command, *arguments], **options)

    def run(self, *arguments, **options):
        """What a client command prints, which must succeed."""
        done = self.podbay(*arguments, **{"input": "", **options})
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def sign_up(self, username):
        """A new account, made through the console's forms and approved, and its API."""
        with Console(self.url) as console:
            console.submit("/accounts/signup/", username=username, password1=PASSWORD)
        [user] = [each for each in self.api("GET", "/admin/users")["items"] if each["username"] == username]
        self.api("POST", f"/admin/users/{user['id']}/approve")
        with self.signed_in(username) as console:
            return Client(
                self.url, re.search(r"pbt_[\w-]+", console.submit("/account/", name="test", days=0))[0]
            )

    @contextmanager
    def signed_in(self, username):
        """The console, for an account that `sign_up` made."""
        with Console(self.url) as console:
            console.submit("/accounts/login/", login=username, password=PASSWORD)
            yield console


@contextmanager
def running_podbay(mode, *, before=lambda podbay: None, **settings):
    podbay = Installation(mode, **settings)
    try:
        before(podbay)
        podbay.start()
        yield podbay
    finally:
        if podbay.process and podbay.process.poll() is None:
            podbay.stop()
        print(podbay.logs())
        remove_tree(podbay.root)
