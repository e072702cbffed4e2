"""Many real agents in one process, over a runtime that starts nothing, with sessions that seem busy."""

import json
import logging
import os
import random
import sys
import threading
import time
from pathlib import Path

from workspaces.agent import housekeeping
from workspaces.agent.channel.files import FileChannel
from workspaces.agent.config import HostConfig
from workspaces.agent.host_folder import HostFolder
from workspaces.agent.images.base import Image
from workspaces.agent.reconciler import Reconciler
from workspaces.agent.runtimes.base import Observation, Runtime, RuntimeTraits, SandboxState
from workspaces.agent.runtimes.capacity import Capacity
from workspaces.agent.runtimes.mounts import mounted_paths
from workspaces.agent.runtimes.process.images import FolderImageStore
from workspaces.agent.runtimes.selection import RuntimeParts
from workspaces.agent.sessions import disk_monitor, monitor
from workspaces.agent.sessions.records import RecordStore
from workspaces.agent.volumes import free_space
from workspaces.agent.volumes.local import LocalVolumeStore
from workspaces.protocol import ProjectReading

BUSY_SHARE = 0.2
SHARE_WRITING_TO_STORAGE = 0.05


class NoImages(FolderImageStore):
    """Has the real toolkit, and any image by name."""

    def build(self, name, log):
        return Image(name, name, name, name, Path("/image"), Path("/sdk"))

    def contains(self, image):
        return True

    def prune(self, pinned):
        pass


class NoRuntime(Runtime):
    """Its sandboxes say that they are ready, and exist only as names."""

    traits = RuntimeTraits(
        "bubblewrap", Capacity(memory_bytes=2**40, processes=2**20, cores=128), "127.0.0.1"
    )

    def __init__(self, channel, running):
        self.channel, self.running = channel, running

    def paths(self, sandbox):
        return mounted_paths(sandbox)

    def start(self, sandbox, variables):
        self.running.add(sandbox.id)
        outbox = self.channel.folder(sandbox.id).run / "outbox"
        (outbox / "setup.json").write_text(json.dumps({"filled": True, "done": True}))
        (outbox / "server.json").write_text(json.dumps({"port": 9}))

    def observe(self, sandbox_id):
        return Observation(SandboxState.RUNNING if sandbox_id in self.running else SandboxState.ABSENT)

    def stop(self, sandbox_id, grace_seconds):
        self.running.discard(sandbox_id)

    def sandbox_ids(self, identity):
        return set(self.running)

    def maintain(self, identity, protected_urls):
        return []

    def tear_down(self, identity):
        pass


class BusyAgent(Reconciler):
    """In each report, every session has new usage, and some have a new size and a new line of log.

    A session that it adopts gets its thread only when it must stop. Ten thousand threads in one process would
    take both cores in waiting for the GIL, which no real host's few would.
    """

    def __init__(self, config, parts):
        super().__init__(config, parts)
        self._starts_put_off = {id: session.start for id, session in self._sessions.items()}
        for session in self._sessions.values():
            session.start = lambda: None

    def _apply_to_sessions(self, orders, sent):
        super()._apply_to_sessions(orders, sent)
        for id, session in self._sessions.items():
            if id in self._starts_put_off and session.state.record.order.wanted == "stop":
                self._starts_put_off.pop(id)()

    def _report(self):
        for session in self._sessions.values():
            state, usage = session.state, dict(session.state.live_usage)
            usage |= {"memory_bytes": random.randrange(2**32), "cpu_seconds": time.monotonic()}
            if random.random() < BUSY_SHARE:
                usage["disk_bytes"] = random.randrange(2**32)
                state.log.append(f"step {random.randrange(10**5)}: loss {random.random()}\n")
            if random.random() < SHARE_WRITING_TO_STORAGE:
                usage["project"] = ProjectReading(at=time.time(), disk_bytes=random.randrange(2**32))
            state.live_usage = usage
        return super()._report()


def main(url, root, ipus):
    logging.basicConfig(level=logging.WARNING)
    os.nice(5)
    # What 200 machines would each spend on watching their sandboxes and disks must not all land here.
    monitor.POLL_SECONDS = free_space.POLL_SECONDS = housekeeping.PROBE_SECONDS = 300
    housekeeping.SWEEP_SECONDS = 300
    disk_monitor.SHORTEST_PAUSE_SECONDS = disk_monitor.LONGEST_PAUSE_SECONDS = 600
    folders = sorted(Path(root).iterdir())
    for folder in folders:
        token = (folder / "token").read_text()
        config = HostConfig(
            url=url,
            host_token=token,
            host_dir=folder,
            host_storage_pool=folder.name,
            host_ipus=ipus,
            host_warm_sandboxes=0,
        )
        channel = FileChannel(config)
        runtime = NoRuntime(channel, {record.sandbox for record in RecordStore(HostFolder(folder)).all()})
        parts = RuntimeParts(runtime, NoImages(config, can_mount=True), LocalVolumeStore(config), channel)
        threading.Thread(target=BusyAgent(config, parts).run, daemon=True).start()
        time.sleep(8 / len(folders))  # machines do not all report in the same instant
    threading.Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
