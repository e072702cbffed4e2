"""Other machines' firewalls, replicated in network namespaces of the test's own."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.agent.harness import CHECKOUT
from tests.support.needs import need
from workspaces.agent.network.destinations import destinations
from workspaces.agent.runtimes.docker import firewall

BRIDGE = "podbay-00000000"
MACHINE = "172.17.0.1"
SERVE = """
import socket
server = socket.create_server(("", 40000))
print(flush=True)
while True:
    server.accept()[0].send(b"podbay")
"""
PROBE = (
    "from workspaces.agent.runtimes.docker.port_probe import probe; print(probe({!r}, {}, 2) or '', end='')"
)


class Namespace:
    def __init__(self, stack):
        self._stack = stack
        self.pid = self._start("unshare", "--net", "sh", "-c", "echo; exec sleep 600").pid
        self._enter = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]
        assert not os.path.samefile(f"/proc/{self.pid}/ns/net", "/proc/self/ns/net")
        self.run("ip link set lo up")

    def _start(self, *command):
        process = self._stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self._stack.callback(process.kill)
        assert process.stdout.readline()
        return process

    def run(self, script, **variables):
        subprocess.run([*self._enter, "sh", "-ec", script], env=os.environ | variables, check=True)

    def serve(self):
        self._start(*self._enter, sys.executable, "-c", SERVE)

    def probe(self, address, port):
        """Blank if it is reached."""
        command = [*self._enter, sys.executable, "-c", PROBE.format(address, port)]
        return subprocess.check_output(command, cwd=CHECKOUT, text=True)

    def container(self, interface, subnet):
        """A namespace at `subnet`.2, routed through this one."""
        inside = Namespace(self._stack)
        self.run(
            f"ip link add {interface} type veth peer name eth0 netns {inside.pid};"
            f"ip address add {subnet}.1/24 dev {interface}; ip link set {interface} up"
        )
        inside.run(f"ip address add {subnet}.2/24 dev eth0; ip link set eth0 up")
        inside.run(f"ip route add default via {subnet}.1")
        return inside


@pytest.fixture
def machine():
    has_tools = os.geteuid() == 0 and shutil.which("ip") and shutil.which("iptables")
    need("root, iproute2 and iptables", has_tools, "see .ci/run")
    with ExitStack() as stack:
        machine = Namespace(stack)
        machine.run(f"ip address add {MACHINE}/32 dev lo; echo 1 > /proc/sys/net/ipv4/ip_forward")
        yield machine


def test_a_gateway_that_a_firewall_keeps_from_sandboxes_is_given_a_rule_that_lets_it_in(machine):
    """Up to Docker 28, a container reaches another's published port through the machine's INPUT chain."""
    gateway = machine.container("br-compose", "172.20.0")
    machine.serve()
    machine.run("iptables -P INPUT DROP")
    said = gateway.probe(MACHINE, 40000)
    assert "would answer 502" in said and "ufw allow proto tcp from 172.20.0.0/24" in said
    machine.run(re.search(r"`(iptables .*?)`", said)[1])
    assert gateway.probe(MACHINE, 40000) == ""


@pytest.mark.parametrize(
    ("allowed", "protected"), [(f"{MACHINE}:3000", None), ("172.16.0.0/12", f"{MACHINE}:8000")]
)
def test_a_containers_published_port_is_judged_by_the_address_that_was_asked_for(machine, allowed, protected):
    """From Docker 29 on, such an address is rewritten before the sandboxes' rules see the packet."""
    sandbox = machine.container(BRIDGE, "172.19.0")
    machine.container("br-services", "172.20.0").serve()
    machine.run("iptables -N DOCKER-USER; iptables -A FORWARD -j DOCKER-USER")
    machine.run(f"iptables -t nat -A PREROUTING -d {MACHINE} -p tcp -j DNAT --to 172.20.0.2:40000")
    assert sandbox.probe(MACHINE, 8000) == ""
    shut = destinations(protected) if protected else []
    machine.run(firewall.SCRIPT, BRIDGE=BRIDGE, RULES=firewall.rules(BRIDGE, destinations(allowed), shut))
    assert sandbox.probe(MACHINE, 3000) == ""
    assert "cannot be reached" in sandbox.probe(MACHINE, 8000)
