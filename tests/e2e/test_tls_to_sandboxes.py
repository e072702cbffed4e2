"""A host at an address of the network, as a second machine has."""

import socket
from contextlib import closing

import httpx
import pytest

from tests.agent.runtimes.docker import test_network
from tests.support.installation import running_podbay

machine_address = test_network.machine_address


@pytest.mark.parametrize("mode", ["docker", pytest.param("bubblewrap", marks=pytest.mark.full)])
def test_jupyter_speaks_only_tls_and_an_open_socket_outlives_the_agent(mode, machine_address):
    with running_podbay(mode, PODBAY_HOST_ADDRESS=machine_address) as podbay:
        jupyter = podbay.api.jupyter(podbay.api.create(machine_type="CPU"))
        [(address, port, token)] = podbay.rows("SELECT address, port, token FROM workspaces_endpoint")
        assert address == machine_address
        socket.create_connection((address, port)).close()
        with pytest.raises(httpx.TransportError):
            httpx.get(
                f"http://{address}:{port}{jupyter.http.base_url.path}api?token={token}", trust_env=False
            )

        with closing(jupyter.kernel()) as kernel:
            kernel.run("kept = 'x' * 500_000")
            podbay.service("host").kill()
            assert kernel.run("print(kept)") == "x" * 500_000
        assert jupyter.http.get("lab").status_code == 200
