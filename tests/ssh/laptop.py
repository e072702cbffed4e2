"""A person's own machine, with the real OpenSSH clients and a home folder of its own."""

import os
import pty
import re
import select
import shutil
import subprocess
import sys
import termios
from contextlib import ExitStack

from tests.agent.control_plane import eventually
from tests.support.needs import need

WAYS = ["token", "jump host"]
JUMP_SETTINGS = """
Host jump
    HostName 127.0.0.1
    Port {port}
    User {username}
    IdentityFile {home}/key
    IdentitiesOnly yes
    StrictHostKeyChecking yes
    UserKnownHostsFile {home}/known_hosts
Host *.podbay
    ProxyJump jump
    User podbay
    StrictHostKeyChecking accept-new
    UserKnownHostsFile {home}/known_hosts
"""


def make_key(path, *options):
    """Give the new key's public half."""
    subprocess.run(["ssh-keygen", "-q", "-N", "", "-f", path, *(options or ["-t", "ed25519"])], check=True)
    return path.with_name(f"{path.name}.pub").read_text()


class Laptop(ExitStack):
    """`api` is the person's client of `podbay`, and `way` one of `WAYS`. It ends all that it has started."""

    def __init__(self, podbay, api, home, way):
        super().__init__()
        for program in ("ssh", "rsync"):
            need(program, shutil.which(program), "apt install openssh-client rsync")
        home.mkdir(parents=True, exist_ok=True)
        self.podbay, self.api, self.home, self.config = podbay, api, home, home / "config"
        self.variables = {"PATH": os.environ["PATH"], "HOME": str(home), "TERM": "xterm"}
        if way == "token":
            self.config.write_text(self.client("ssh-config", check=True).stdout)
        else:
            self.key = api("POST", "/me/ssh-keys", {"key": make_key(home / "key")})
            (home / "known_hosts").write_text(api("GET", "/ssh")["jump_host_key"] + "\n")
            username = api("GET", "/me")["username"]
            self.config.write_text(JUMP_SETTINGS.format(port=podbay.port + 2, username=username, home=home))

    def client(self, *arguments, **options):
        """Run the `podbay` command."""
        variables = self.variables | {"PODBAY_URL": self.podbay.url, "PODBAY_TOKEN": self.api.token}
        command = [sys.executable, "-m", "podbay", *arguments]
        return self._finish(command, env=variables, **options)

    def command(self, program, *arguments):
        if program == "rsync":
            return [program, "-e", f"ssh -F {self.config}", *arguments]
        return [program, "-F", self.config, *arguments]

    def attempt(self, program, *arguments, **options):
        return self._finish(self.command(program, *arguments), **{"env": self.variables, **options})

    def run(self, program, *arguments, **options):
        """What a command prints, which must succeed."""
        done = self.attempt(program, *arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def refusal(self, host):
        """What ssh says on failing to connect."""
        done = self.attempt("ssh", host, "true")
        assert done.returncode == 255, done.stdout + done.stderr
        return done.stderr

    def start(self, *arguments, **options):
        """Start ssh, and leave it running."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {**pipes, "text": True, "env": self.variables, **options}
        process = self.enter_context(subprocess.Popen(self.command("ssh", *arguments), **options))
        self.callback(process.kill)
        return process

    def connect(self, *arguments):
        """Start ssh, and wait until it has logged in."""
        process = self.start(*arguments, "echo in; exec sh")
        assert process.stdout.readline() == "in\n", process.stderr.read()
        return process

    def terminal(self, *arguments):
        return Terminal(self, arguments)

    def _finish(self, command, **options):
        options = {"input": "", "capture_output": True, "text": True, "timeout": 300, **options}
        return subprocess.run(command, cwd=self.home, **options)


class Terminal:
    """ssh in a terminal window."""

    def __init__(self, laptop, arguments):
        self.window, inside = pty.openpty()
        laptop.callback(os.close, self.window)
        self.resize(24, 200)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), inside)
        self.ssh = laptop.start(*arguments, **streams, preexec_fn=lambda: os.login_tty(os.dup(inside)))
        os.close(inside)
        self.screen = self.everything = ""

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.window, (rows, columns))

    def type(self, text):
        os.write(self.window, text.encode())

    def expect(self, pattern):
        """Wait for the pattern, and forget the screen up to it."""

        def shown():
            if not re.search(pattern, self.screen) and select.select([self.window], [], [], 0.2)[0]:
                text = os.read(self.window, 2**16).decode(errors="replace")
                self.screen += text
                self.everything += text
            return re.search(pattern, self.screen)

        found = eventually(shown, lambda: f"{pattern!r} in {self.screen!r}")
        self.screen = self.screen[found.end() :]
        return found
