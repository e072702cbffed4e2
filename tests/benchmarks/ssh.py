"""Logins and rsync by both ways in, against the same OpenSSH as a plain server on this machine."""

import os
import socket
import threading
from contextlib import ExitStack, contextmanager
from functools import partial

from tests.agent.control_plane import eventually
from tests.agent.harness import ORDINARY_UID
from tests.benchmarks.machine import MB, in_turn, running, timed, wait_until_quiet
from tests.benchmarks.podbay_up import podbay_up
from tests.benchmarks.report import Row
from tests.ssh.laptop import WAYS, Laptop, make_key
from tests.support.installation import free_ports
from workspaces.agent.images.environments import toolkit_folder

FILE_BYTES = 10**9
MOST_TRANSFERS = 3
PLAIN_SERVER = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host-key
AuthorizedKeysFile {folder}/key.pub
SshdSessionPath {toolkit}/libexec/sshd-session
SshdAuthPath {toolkit}/libexec/sshd-auth
PidFile none
StrictModes no
SetEnv PATH={toolkit}/bin:/usr/bin:/bin
"""
PLAIN_CLIENT = """
Host plain
    HostName 127.0.0.1
    Port {port}
    User plain
    IdentityFile {folder}/key
    StrictHostKeyChecking accept-new
    UserKnownHostsFile {folder}/known_hosts
"""


def measure(runs):
    with ExitStack() as stack:
        podbay = stack.enter_context(podbay_up(pool=0))
        installation = podbay.installation
        podbay.api.jupyter(podbay.api.create("Work", machine_type="IPUx4"))
        sides = {}
        for way in WAYS:
            laptop = stack.enter_context(Laptop(installation, podbay.api, installation.root / way[0], way))
            sides[way] = laptop, "work.podbay"
        laptop.config.write_text(
            laptop.config.read_text() + stack.enter_context(plain_sshd(installation.root))
        )
        sides["plain"] = laptop, "plain"
        with (data := installation.root / "data.bin").open("wb") as file:
            file.writelines(os.urandom(FILE_BYTES // 100) for _ in range(100))

        for side in sides.values():
            log_in(*side)
        logins = sample(sides, log_in, runs)
        with rise_in_memory(installation.service("gateway")) as rise:
            up = sample(sides, partial(upload, data), min(runs, MOST_TRANSFERS))
            down = sample(sides, partial(download, data), min(runs, MOST_TRANSFERS))

    for way in WAYS:
        yield Row(f"`ssh HOST true`, by {way}", "s", logins[way], logins["plain"])
        extra = [ours - plain for ours, plain in zip(logins[way], logins["plain"], strict=True)]
        yield Row(f"Its extra time, by {way}", "s", extra, limit=0.5)
        yield Row(f"rsync of 1 GB in, by {way}", "MB/s", up[way], up["plain"], at_least=0.5)
        yield Row(f"rsync of 1 GB out, by {way}", "MB/s", down[way], down["plain"], at_least=0.5)
    yield Row("Gateway: rise in RSS during all transfers", "MB", rise, limit=10)


def sample(sides, action, runs):
    samples = {name: [] for name in sides}
    for run in range(runs):
        for name in in_turn(list(sides), run):
            wait_until_quiet()
            samples[name].append(action(*sides[name]))
    return samples


def log_in(laptop, host):
    return timed(laptop.run, "ssh", host, "true")


def upload(data, laptop, host):
    laptop.run("ssh", host, "rm -f data.bin; sync")
    return FILE_BYTES / MB / timed(laptop.run, "rsync", data, f"{host}:data.bin")


def download(data, laptop, host):
    data.unlink()
    os.sync()
    return FILE_BYTES / MB / timed(laptop.run, "rsync", f"{host}:data.bin", data)


@contextmanager
def rise_in_memory(process):
    """Yield a list that ends up with the most by which the process grew meanwhile."""
    rise, before, done = [0], process.memory_info().rss, threading.Event()

    def watch():
        while not done.wait(0.1):
            rise[0] = max(rise[0], (process.memory_info().rss - before) / MB)

    threading.Thread(target=watch, daemon=True).start()
    yield rise
    done.set()


@contextmanager
def plain_sshd(root):
    """Run the toolkit's sshd on a port, with a key, as an ordinary user. Yield a client's settings for it."""
    (folder := root / "plain").mkdir()
    facts = {"folder": folder, "toolkit": toolkit_folder(print), "port": free_ports()}
    for name in ("host-key", "key"):
        make_key(folder / name)
    (folder / "sshd_config").write_text(PLAIN_SERVER.format(**facts))
    (folder / "passwd").write_text(f"plain:x:{ORDINARY_UID}:{ORDINARY_UID}::{folder}:/bin/bash\n")
    (folder / "group").write_text(f"plain:x:{ORDINARY_UID}:\n")
    for path in (folder, folder / "host-key"):
        os.chown(path, ORDINARY_UID, ORDINARY_UID)
    account = {
        "LD_PRELOAD": f"{facts['toolkit']}/lib/libnss_wrapper.so",
        "NSS_WRAPPER_PASSWD": f"{folder}/passwd",
        "NSS_WRAPPER_GROUP": f"{folder}/group",
    }
    command = [facts["toolkit"] / "bin/sshd", "-D", "-f", folder / "sshd_config"]
    with running(command, env=account, user=ORDINARY_UID, group=ORDINARY_UID, extra_groups=[]):
        eventually(partial(_listens, facts["port"]), "the plain sshd")
        yield PLAIN_CLIENT.format(**facts)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
