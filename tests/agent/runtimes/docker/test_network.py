"""A Docker sandbox's network. Every address that is tried here is a listener of the test's own."""

import json
import os
import socket
from contextlib import ExitStack

import pytest

from tests.agent.control_plane import eventually
from tests.agent.harness import Host, engine, python_for_anyone, require, running_host
from tests.agent.services import Services, commit
from workspaces.agent.config import HostConfig
from workspaces.agent.images.dockerfiles import base_image
from workspaces.agent.network.destinations import destinations
from workspaces.agent.runtimes.docker import firewall
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.paths import cache_dir
from workspaces.protocol import CheckOrder, Source

TRY = """
import json, socket
def reaches(address):
    try:
        socket.create_connection(tuple(address), 3).close()
    except OSError:
        return False
    return True
print(json.dumps({{name: reaches(address) for name, address in {targets}.items()}}))
"""


def base():
    return base_image(engine(), HostConfig().debian_mirror, print)


def run_container(stack, command, **host_config):
    container = engine().create_container(
        base(), command, host_config=engine().create_host_config(**host_config)
    )
    stack.callback(engine().remove_container, container, force=True)
    engine().start(container)
    return container


def installed_rules():
    script = "iptables-nft -S; iptables-legacy -S; true"
    with ExitStack() as stack:
        reader = run_container(stack, ["sh", "-c", script], network_mode="host", cap_add=["NET_ADMIN"])
        engine().wait(reader)
        return engine().logs(reader, stderr=False).decode().splitlines()


def network_of(host):
    found = engine().networks(filters={"label": f"podbay.installation={host.plane.installation}"})
    return found[0] if found else None


def address_of(container):
    [network] = engine().inspect_container(container)["NetworkSettings"]["Networks"].values()
    return network["IPAddress"]


@pytest.fixture
def machine_address():
    """One of this machine's that is not loopback: its own end of Docker's default bridge."""
    require("docker")
    with ExitStack() as stack:
        container = run_container(stack, ["sleep", "60"])
        return engine().inspect_container(container)["NetworkSettings"]["Networks"]["bridge"]["Gateway"]


def test_a_sandbox_reaches_what_the_operator_allows_and_nothing_else_nearby(machine_address, tmp_path):
    with ExitStack() as stack:
        allowed, index = Services(tmp_path, machine_address), Services(tmp_path, machine_address)
        stack.callback(allowed.close)
        stack.callback(index.close)
        commit(tmp_path / "project", {"requirements.txt": "alpha"})
        index.publish("alpha")
        database = stack.enter_context(socket.create_server((machine_address, 0)))
        settings = {
            "PODBAY_SANDBOX_ALLOW": allowed.url,
            "PODBAY_HOST_ADDRESS": machine_address,
            **index.index,
        }
        host = stack.enter_context(running_host("docker", **settings))
        network = network_of(host)
        bridge = stack.enter_context(socket.create_server((network["IPAM"]["Config"][0]["Gateway"], 0)))
        other = run_container(stack, ["python3", "-m", "http.server", "6379"])
        source = Source(kind="git", location=f"{allowed.url}/project")
        session, neighbour = host.order(source=source), host.order()
        session.ready(), neighbour.ready()
        assert host.facts.notices == [] and session.report.warnings == []
        assert session.jupyter.run("import alpha; print(alpha.NAME)") == "alpha"

        refused = {
            "a service of this machine": database.getsockname(),
            "this machine's end of the sandboxes' bridge": bridge.getsockname(),
            "a container on another network": (address_of(other), 6379),
            "the neighbour": (address_of(f"podbay-{neighbour.endpoint.sandbox}"), 8888),
            "the neighbour's published port": (neighbour.endpoint.address, neighbour.endpoint.port),
        }
        for address in refused.values():  # they do listen
            eventually(lambda address=address: socket.socket().connect_ex(address) == 0, f"{address}")
        assert json.loads(session.jupyter.run(TRY.format(targets=refused))) == dict.fromkeys(refused, False)
        assert "eth0" not in session.jupyter.run("!cat /proc/net/if_inet6")

        host.plane.checks[session.id] = CheckOrder(
            session_id=session.id, source=source.model_copy(update={"ref": "x"})
        )
        assert (
            "default branch is trunk" in eventually(lambda: host.plane.report.checks, "the check")[0].problem
        )

        name, rules = network["Name"], installed_rules()
        chain = [rule for rule in rules if rule.startswith(f"-A {name} ")]
        link_local = chain.index(f"-A {name} -d 169.254.0.0/16 -j REJECT --reject-with icmp-admin-prohibited")
        passed_before = [rule for rule in chain[:link_local] if "REJECT" not in rule]
        assert all("--dport 53 " in rule or "ESTABLISHED" in rule for rule in passed_before)
        outside = sorted(rule for rule in rules if rule.endswith(f"-j {name}"))
        assert outside == [f"-A {hook} -i {name} -j {name}" for hook in ("DOCKER-USER", "INPUT")]
    assert network_of(host) is None and not [rule for rule in installed_rules() if name in rule]


@pytest.mark.full
def test_the_network_and_rules_of_a_dead_agent_are_cleared_by_the_next():
    with running_host("docker") as dead:
        name = network_of(dead)["Name"]
        dead.kill_agent()
        with running_host("docker"):
            assert network_of(dead) is None and not [rule for rule in installed_rules() if name in rule]
        dead.start_agent()
        assert dead.start().jupyter.status()


@pytest.mark.full
def test_an_agent_that_cannot_install_its_rules_says_so():
    host = Host("docker", PODBAY_SANDBOX_ALLOW="http://me:hunter2@127.0.0.1:1,10.0.0.0/33")
    try:
        no_iptables = (
            "from workspaces.agent.runtimes.docker import firewall; "
            "firewall.SCRIPT = 'PATH=;' + firewall.SCRIPT"
        )
        host.start_agent(no_iptables)
        loopback, malformed, rules = host.facts.notices
        assert "could not be installed" in rules and "no DOCKER-USER chain" in rules
        assert "loopback" in loopback and "hunter2" not in loopback and "10.0.0.0/33" in malformed
    finally:
        host.close()


@pytest.mark.full
def test_an_agent_in_a_container_needs_only_the_engines_socket_and_its_folders(machine_address):
    host, (python, variables) = (
        Host(
            "docker",
            machine_address,
            PODBAY_HOST_ADDRESS=machine_address,
            PODBAY_PLAINTEXT_HOSTS=machine_address,
        ),
        python_for_anyone(),
    )
    with ExitStack() as stack:
        stack.callback(host.close)
        shared = [python, host.root, cache_dir(), Engine().address.removeprefix("unix://")]
        settings = {name: value for name, value in host.variables.items() if name.startswith("PODBAY_")}
        agent = engine().create_container(
            base(),
            [str(python / "python"), "-c", "from workspaces.agent import main; main.run(main.HostConfig())"],
            environment=settings | variables | {"DOCKER_HOST": Engine().address},
            user=f"{os.geteuid()}:{os.getegid()}",
            host_config=engine().create_host_config(
                binds=[f"{path}:{path}" for path in shared], group_add=[os.stat(shared[-1]).st_gid]
            ),
        )
        stack.callback(engine().remove_container, agent, force=True)
        engine().start(agent)
        eventually(lambda: host.plane.report and host.facts.ready, lambda: engine().logs(agent), 900)
        session = host.start()
        assert host.facts.notices == [] and session.jupyter.run("print(6 * 7)") == "42"
        assert session.until(lambda report: report.usage.memory_bytes)
        session.stop()


def test_rules_put_the_control_plane_before_what_is_allowed():
    allowed = destinations("10.1.0.0/16") + destinations("10.2.0.1:8080")
    rules = firewall.rules("podbay-00000000", allowed, destinations("redis://:secret@10.1.0.9"))
    order = [
        "-d 10.1.0.9/32 -p tcp --dport 6379 -j REJECT",
        "-d 10.1.0.0/16 -j RETURN",
        "--dport 8080 -j RETURN",
        "-d 10.0.0.0/8 -j REJECT",
    ]
    assert [rules.index(part) for part in order] == sorted(rules.index(part) for part in order)
