"""The agent's calls to the control plane."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO
from urllib.parse import urlsplit
from uuid import UUID

import httpx
from pydantic import ValidationError

from workspaces import plaintext
from workspaces.agent.config import HostConfig
from workspaces.agent.errors import HostError
from workspaces.agent.network import operator_settings
from workspaces.archives import reader
from workspaces.protocol import SYNC_PATH, TRANSFER_PATH, VERSION, Orders, Report

SYNC_TIMEOUT = httpx.Timeout(10, connect=3)
TRANSFER_TIMEOUT = httpx.Timeout(600, connect=10)


class ControlPlaneClient:
    """Speaks HTTP to the control plane, with the host's token."""

    def __init__(self, config: HostConfig) -> None:
        self._url = config.url.rstrip("/")
        secure = self._url.startswith("https:")
        if not secure and not plaintext.is_allowed(host := urlsplit(self._url).hostname or ""):
            raise HostError(
                "PODBAY_URL is plain HTTP, so this host's token and people's secrets would cross the network "
                f"unencrypted. {plaintext.remedy(host, 'Use the https:// address')}."
            )
        self._client = httpx.Client(
            base_url=self._url,
            headers={"Authorization": f"Bearer {config.host_token}"},
            verify=operator_settings.ssl_context() if secure else False,
            trust_env=secure,  # a proxy would see the token of a plain request
            timeout=SYNC_TIMEOUT,
        )

    def sync(self, report: Report) -> Orders:
        """Post a report and return the orders, or raise `HostError`."""
        headers = {"Content-Type": "application/json"}
        try:
            answer = self._client.post(SYNC_PATH, content=report.model_dump_json(), headers=headers)
        except httpx.HTTPError as error:
            raise HostError(f"The control plane at {self._url} does not answer ({error}).") from error
        if answer.status_code in (401, 403):
            raise HostError(
                "The control plane refuses this host's token. Set PODBAY_HOST_TOKEN to a new one."
            )
        if not answer.is_success:
            raise HostError(f"The control plane answered {answer.status_code}: {answer.text[:300]}")
        try:
            orders = Orders.model_validate_json(answer.content)
        except ValidationError as error:
            raise HostError(
                f"{self._url} did not answer with orders. Check PODBAY_URL, and the versions."
            ) from error
        if orders.version != VERSION:
            raise HostError(
                f"The control plane speaks protocol {orders.version}, and this agent {VERSION}. "
                "Install the same release of Podbay on both."
            )
        return orders

    def upload(self, id: UUID, content: Iterator[bytes]) -> None:
        """Stream an archive to the control plane, as the transfer with this id."""
        path, headers = TRANSFER_PATH.format(id=id), {"Content-Type": "application/x-tar"}
        _require_success(self._client.put(path, content=content, headers=headers, timeout=TRANSFER_TIMEOUT))

    @contextmanager
    def download(self, id: UUID) -> Iterator[IO[bytes]]:
        """Open the archive that another host has uploaded with this id."""
        with self._client.stream("GET", TRANSFER_PATH.format(id=id), timeout=TRANSFER_TIMEOUT) as answer:
            _require_success(answer)
            yield reader(answer.iter_bytes())


def _require_success(answer: httpx.Response) -> None:
    if answer.is_success:
        return
    if answer.headers.get("Content-Type") == "application/problem+json":
        raise HostError(f"the control plane refused. {json.loads(answer.read())['detail']}")
    raise HostError(f"the control plane answered {answer.status_code} {answer.reason_phrase}")
