"""Many real agents in one process, over a runtime that starts nothing."""

import json
import logging
import os
import sys
import threading
import time
from pathlib import Path

from workspaces.agent.config import HostConfig
from workspaces.agent.host_folder import HostFolder
from workspaces.agent.reconciler import Agent
from workspaces.agent.runtimes.base import Image, Observation, Seen
from workspaces.agent.runtimes.capacity import Capacity
from workspaces.agent.sessions import monitor


class NoRuntime:
    """Its sandboxes say that they are ready, and exist only as names."""

    isolation, listen, can_claim = "bubblewrap", ("127.0.0.1", 0), False
    capacity, fenced = Capacity(memory_bytes=2**40, processes=2**20, cores=128), False

    def __init__(self, running):
        self.running = running

    def build_image(self, name, log):
        return Image(name, name, name, name, Path("/image"), Path("/sdk"))

    def has_image(self, image):
        return True

    def prune_images(self, pinned):
        pass

    def layout(self, sandbox):
        return sandbox.mounted_layout()

    def start(self, sandbox, variables):
        self.running.add(sandbox.id)
        (sandbox.mailbox.run / "outbox/setup.json").write_text(json.dumps({"filled": True, "done": True}))
        (sandbox.mailbox.run / "outbox/server.json").write_text(json.dumps({"port": 9}))

    def observe(self, sandbox_id):
        return Observation(Seen.RUNNING if sandbox_id in self.running else Seen.ABSENT)

    def stop(self, sandbox_id, grace_seconds):
        self.running.discard(sandbox_id)

    def sandboxes(self, identity):
        return set(self.running)

    def maintain(self, identity, protected_urls):
        return []


def main(url, root):
    logging.basicConfig(level=logging.WARNING)
    os.nice(5)
    # What 200 machines would each spend on watching their own sandboxes must not all land on this one.
    monitor.LOOK_SECONDS, monitor.DiskGuard.PAUSE_SECONDS = 300, (600, 600)
    folders = sorted(Path(root).iterdir())
    for folder in folders:
        token = (folder / "token").read_text()
        config = HostConfig(url=url, host_token=token, host_dir=folder, host_storage_pool=folder.name)
        runtime = NoRuntime({record.sandbox for record in HostFolder(folder).records()})
        threading.Thread(target=Agent(config, runtime).run, daemon=True).start()
        time.sleep(8 / len(folders))  # machines do not all report in the same instant
    threading.Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
