"""The agent's end of a keeper: starts its pod, and makes calls to it."""

import errno
import queue
import secrets
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any
from uuid import UUID

from lightkube.resources.core_v1 import Pod
from pydantic import ValidationError
from pydantic_core import to_jsonable_python
from websockets.exceptions import ConnectionClosed
from websockets.protocol import State
from websockets.sync.server import ServerConnection

from workspaces.agent.errors import HostError, RuntimeUnavailable
from workspaces.agent.runtimes.kubernetes import keeper, linked_pods, manifests, pod_status
from workspaces.agent.runtimes.kubernetes.cluster import Cluster, place_of
from workspaces.agent.runtimes.kubernetes.keeper_calls import (
    BLOCK_BYTES,
    WORKERS,
    Call,
    Reply,
    receive_blocks,
    send_blocks,
)
from workspaces.agent.runtimes.kubernetes.links import LinkServer
from workspaces.agent.volumes.base import Download, Upload
from workspaces.protocol import kubernetes as labels

START_SECONDS = 300
SURELY_ENDED_SECONDS = 45  # after which one that has lost its agent has ended itself, wherever it is
POLL_SECONDS = 0.2
_WALKS = ("copy", "clear", "measure", "measure_project", "purge", "purge_project", "remove_home")


class KeeperPod:
    """One project's keeper, for this host. Its pod starts at the first call, and again if it is lost."""

    def __init__(self, cluster: Cluster, links: LinkServer, project_id: UUID) -> None:
        self.run_name = ""  # of the pod that may connect
        self._cluster = cluster
        self._links = links
        self._project_id = project_id
        self._long_calls = threading.Semaphore(WORKERS // 2)  # so that starts and stops find a connection
        self._lifeline: ServerConnection | None = None
        self._is_connected = threading.Event()
        self._idle: queue.Queue[tuple[ServerConnection, threading.Event]] = queue.Queue()
        self._calls_under_way: list[None] = []
        self._last_used = time.monotonic()
        self._lost_at: float | None = None
        self._lock = threading.Lock()

    def call(
        self, method: str, upload: Upload | None = None, download: Download | None = None, **arguments: Any
    ) -> Any:
        """Call a method of the store on the claim. Raises `OSError` if there is no keeper to be had."""
        request = Call(method=method, arguments=to_jsonable_python(arguments)).model_dump_json()
        is_long = upload or download or method in _WALKS
        try:
            with self._long_calls if is_long else nullcontext(), self._connection() as connection:
                connection.send(request)
                reply = _follow(connection, upload, download)
        except (ConnectionClosed, ValidationError) as error:
            raise OSError(errno.EIO, "The pod that keeps the project's files was lost") from error
        if reply.kind == "error":
            raise reply.as_error()
        return reply.value

    def dismiss_if_idle(self, seconds: float) -> None:
        """Let its pod end, unless it was used in that time."""
        if not self._calls_under_way:  # or this would wait for a start
            with self._lock:
                if not self._calls_under_way and time.monotonic() >= self._last_used + seconds:
                    self._disconnect()

    def accept(self, connection: ServerConnection) -> None:
        """Serve one of the pod's connections, until it is closed."""
        assert connection.request
        if connection.request.headers.get("Purpose") == "lifeline":
            self._lifeline, self._lost_at = connection, None
            self._is_connected.set()
            with suppress(ConnectionClosed):
                connection.recv()
            if self._lifeline is connection:
                self._lost_at = time.monotonic()
                self._is_connected.clear()
        elif self._idle.qsize() < 2 * WORKERS:
            connection.ping_timeout = None  # a long transfer may leave a ping unread
            self._idle.put((connection, done := threading.Event()))
            while not done.wait(1) and connection.state is State.OPEN:
                if not self._is_connected.is_set():
                    return

    @contextmanager
    def _connection(self) -> Iterator[ServerConnection]:
        self._calls_under_way.append(None)
        try:
            connection, done = self._take_idle()
            try:
                yield connection
            except BaseException:  # what is still on its way would be taken for the next call's answer
                done.set()
                raise
            self._idle.put((connection, done))
        finally:
            self._last_used = time.monotonic()
            self._calls_under_way.pop()

    def _take_idle(self) -> tuple[ServerConnection, threading.Event]:
        limit = time.monotonic() + START_SECONDS
        while time.monotonic() < limit:
            with self._lock:
                if not self._is_connected.is_set() and time.monotonic() < limit:
                    self._start()
            with suppress(queue.Empty):
                connection, done = self._idle.get(timeout=1)
                if connection.state is State.OPEN:
                    return connection, done
        raise OSError(errno.EIO, "The pod that keeps the project's files does not answer")

    def _disconnect(self) -> None:
        self.run_name, lifeline, self._lifeline = "", self._lifeline, None
        self._is_connected.clear()
        if lifeline:
            lifeline.close()
        with suppress(queue.Empty):
            while True:
                _, done = self._idle.get_nowait()
                done.set()

    def _start(self) -> None:
        """Start a pod, and wait until it has connected. It waits out a short absence of Kubernetes' API."""
        limit = time.monotonic() + START_SECONDS
        while True:
            try:
                self._disconnect()
                self._wait_for(self._replace_pod(), limit)
                return
            except RuntimeUnavailable as error:
                if time.monotonic() > limit:
                    raise OSError(errno.EIO, str(error)) from error
                time.sleep(1)
            except HostError as error:
                raise OSError(errno.EIO, str(error)) from error

    def _replace_pod(self) -> Pod:
        cluster = self._cluster
        name = f"{labels.RESERVED_PREFIX}files-{manifests.agent_key(cluster.host_config)}"
        namespace, lost_at = cluster.namespace_of(self._project_id), self._lost_at or time.monotonic()
        while earlier := cluster.pod(namespace, name):
            cluster.delete_pod(earlier, 0 if time.monotonic() > lost_at + SURELY_ENDED_SECONDS else 1)
            time.sleep(POLL_SECONDS)
        command = ["/opt/venv/bin/python", "-m", keeper.__name__]
        main = manifests.container(
            "files", cluster.config.service_image, command, cores=2, memory_bytes=2**30
        )
        main["volumeMounts"] = [{"name": manifests.CLAIM, "mountPath": str(keeper.ROOT)}]
        if (floor := cluster.host_config.host_free_floor_gib) is not None:
            main["env"] = [{"name": "PODBAY_HOST_FREE_FLOOR_GIB", "value": str(floor)}]
        manifest = manifests.pod(cluster.host_config, name, "files", main)
        manifest["spec"]["volumes"] = [manifests.claim_volume()]
        self.run_name = f"{self._project_id}.{secrets.token_hex(8)}"
        return linked_pods.create(
            cluster, namespace, manifest, self._links.invitation("keepers", self.run_name)
        )

    def _wait_for(self, created: Pod, limit: float) -> None:
        while not self._is_connected.wait(POLL_SECONDS):
            pod = self._cluster.pod(*place_of(created))
            if pod is None:
                reason = "was deleted"
            elif pod_status.is_cut_off(self._cluster, pod):
                raise RuntimeUnavailable("The pod that keeps the project's files is on a node that is lost")
            elif ended := pod_status.termination(pod):
                reason = f"failed: {(ended.message or '').strip()[-300:]}"
            else:
                reason = pod_status.why_stuck(self._cluster, pod)
            if reason or time.monotonic() > limit:
                raise HostError(f"The pod that keeps the project's files {reason or 'did not start in time'}")


def _follow(connection: ServerConnection, upload: Upload | None, download: Download | None) -> Reply:
    """Serve a call's streams, and give its last reply."""
    while True:
        reply = Reply.model_validate_json(connection.recv())
        if reply.kind == "upload" and upload:
            upload(blocks := receive_blocks(connection))
            deque(blocks, maxlen=0)
        elif reply.kind == "download" and download:
            with download() as stream:
                send_blocks(connection, iter(partial(stream.read, BLOCK_BYTES), b""))
        else:
            return reply
