"""Finds out what a Docker engine can really do, by running a container as a session's would be run."""

import json
import secrets
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import docker
from docker.errors import APIError

from workspaces.agent.config import HostConfig
from workspaces.agent.errors import Finding
from workspaces.agent.images.cache import Log, builds_dir
from workspaces.agent.images.dockerfiles import debian_image
from workspaces.agent.runtimes.base import PROCESS_LIMIT, Mount
from workspaces.agent.runtimes.docker import port_probe
from workspaces.agent.runtimes.docker.container_options import CPU_PERIOD, JUPYTER_PORT, ContainerOptions
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.agent.runtimes.docker.network import create_network
from workspaces.agent.runtimes.folder_checks import trial_folder
from workspaces.filesystem import DISK_FULL_ERRORS, mentions_full_disk, write_atomically

LABEL = "podbay.trial"
MEMORY_BYTES = 64 * 2**20
START_SECONDS = 60
ABANDONED_SECONDS = 600

# The image is Debian's bare file system, in which Perl is the one program that can listen.
SANDBOX_SCRIPT = f"""
set -e
ls /trial/builds > /dev/null
touch /trial/scratch/written /trial/workspace/written
cd /sys/fs/cgroup
echo memory $(cat memory.max memory/memory.limit_in_bytes 2> /dev/null)
echo processes $(cat pids.max pids/pids.max 2> /dev/null)
echo cores $(cat cpu.max cpu/cpu.cfs_quota_us 2> /dev/null)
exec perl -MIO::Socket::INET -e '
    $| = 1; $SIG{{ALRM}} = sub {{ exit }}; alarm {ABANDONED_SECONDS};
    $server = IO::Socket::INET->new(LocalPort => {JUPYTER_PORT}, Listen => 5) or die "cannot listen: $!";
    print "listening", $/;
    while ($client = $server->accept) {{ print $client "{port_probe.GREETING.decode()}"; close $client }}'
"""
NEIGHBOUR_SCRIPT = f"""
exec perl -MIO::Socket::INET -e '
    print IO::Socket::INET->new(PeerAddr => "$ENV{{PEER}}:{JUPYTER_PORT}", Timeout => 0.5) ? "open" : "shut"'
"""
LIMITS = {"memory": MEMORY_BYTES, "processes": PROCESS_LIMIT, "cores": CPU_PERIOD}
NOT_ISOLATED = Finding(
    "warning",
    "This engine lets sandboxes reach each other over the network, as Podman does.",
    "Use Docker Engine, with iptables and the br_netfilter module, before you let strangers sign in.",
)


@dataclass(frozen=True)
class TrialResult:
    """What the engine cannot do."""

    obstacle: Finding | None = None  # no session could start; its text is a clause, to follow "because"
    shortfalls: list[Finding] = field(default_factory=list)


class _TrialFailed(Exception):
    """The container did not run. The message is what it or the engine said."""


def run(config: HostConfig, engine: Engine, log: Log, *, afresh: bool = False) -> TrialResult:
    """Run the trial.

    A flawless result stands until the machine restarts, or the engine or a setting changes.
    """
    passed_file, conditions = config.host_dir / "trial.json", _conditions(config, engine)
    with suppress(OSError):
        if not afresh and passed_file.read_text() == conditions:
            return TrialResult()
    try:
        with engine.api() as api, ExitStack() as cleanup:
            shortfalls = _Trial(api, config, engine, cleanup, log).run()
    except _TrialFailed as failure:
        said = " ".join(str(failure).split())[-300:]
        if mentions_full_disk(said):  # which says nothing of the engine, and the agent must start
            return TrialResult()
        return TrialResult(Finding("error", f"a trial container failed ({said})", _remedy(said, engine)))
    except OSError as error:
        if error.errno not in DISK_FULL_ERRORS:
            raise
        return TrialResult()
    if not shortfalls and not afresh:
        with suppress(OSError):
            write_atomically(passed_file, conditions)
    return TrialResult(shortfalls=shortfalls)


def _conditions(config: HostConfig, engine: Engine) -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    about_engine = [engine.address, *map(engine.info().get, ("ID", "ServerVersion", "SecurityOptions"))]
    settings = [config.host_dir, config.storage_dir, builds_dir(), config.sandbox_owner, config.host_address]
    return json.dumps([boot, about_engine, settings], default=str)


def _remedy(said: str, engine: Engine) -> str:
    if "/snap/" in engine.info().get("DockerRootDir", ""):
        return "Docker's snap confines containers too tightly: install the docker.io package instead."
    if any(words in said.lower() for words in ("permission denied", "source path", "same files")):
        return (
            "The engine's root user must reach the data and cache folders at the same paths, which it cannot "
            "on NFS with root squashed: put them on a local disk with PODBAY_DATA_DIR and PODBAY_CACHE_DIR."
        )
    return "Look for the cause in the engine's log."


class _Trial:
    def __init__(
        self, api: docker.APIClient, config: HostConfig, engine: Engine, cleanup: ExitStack, log: Log
    ) -> None:
        self._api, self._config, self._cleanup = api, config, cleanup
        self._options = ContainerOptions(config, engine)
        self._image = debian_image(api, config.debian_mirror, log)
        self._labels = {LABEL: str(int(time.time()))}
        self._network = f"podbay{secrets.token_hex(4)}"

    def run(self) -> list[Finding]:
        scratch, workspace = (
            self._cleanup.enter_context(trial_folder(parent, self._config.sandbox_owner))
            for parent in (self._config.host_dir, self._config.storage_dir)
        )
        mounts = [
            Mount(builds_dir(), Path("/trial/builds")),
            Mount(scratch, Path("/trial/scratch"), writable=True),
            Mount(workspace, Path("/trial/workspace"), writable=True),
        ]
        try:
            self._remove_abandoned()
            create_network(self._api, self._network, self._labels)
            self._cleanup.callback(self._api.remove_network, self._network)
            sandbox = self._start(SANDBOX_SCRIPT, mounts)
            output = self._output(sandbox, "listening")
            if not all((folder / "written").exists() for folder in (scratch, workspace)):
                raise _TrialFailed("the engine and the agent do not see the same files")
            return [*_missing_limits(output), *self._network_faults(sandbox)]
        except APIError as error:
            raise _TrialFailed(error.explanation) from error

    def _network_faults(self, sandbox: str) -> list[Finding]:
        settings = self._api.inspect_container(sandbox)["NetworkSettings"]
        neighbour = self._start(NEIGHBOUR_SCRIPT, [], PEER=settings["Networks"][self._network]["IPAddress"])
        if not (published := settings["Ports"].get(f"{JUPYTER_PORT}/tcp")):
            raise _TrialFailed("its port was not published")
        unreachable = port_probe.probe(self._config.host_address, int(published[0]["HostPort"]))
        findings = [unreachable] if unreachable else []
        if "shut" not in self._output(neighbour, "shut", "open"):
            findings.append(NOT_ISOLATED)
        return findings

    def _start(self, script: str, mounts: list[Mount], **variables: str) -> str:
        options = self._options.for_sandbox(mounts, self._network, 1, MEMORY_BYTES)
        # Not the sessions' own: systemd reads a slice's limits at its first use, and they are not yet set.
        options["cgroup_parent"] = self._options.cgroup("podbay_trial")
        container: str = self._api.create_container(
            self._image,
            entrypoint=["/bin/sh", "-c", script],
            environment=variables,
            user="{}:{}".format(*self._config.sandbox_owner),
            ports=[JUPYTER_PORT],
            labels=self._labels,
            host_config=self._api.create_host_config(**options),
            use_config_proxy=False,
        )["Id"]
        self._cleanup.callback(self._api.remove_container, container, force=True)
        self._api.start(container)
        return container

    def _output(self, container: str, *endings: str) -> str:
        """Wait until a container's output ends in one of `endings`, and return it."""
        limit = time.monotonic() + START_SECONDS
        while True:
            running = self._api.inspect_container(container)["State"]["Running"]
            output: str = self._api.logs(container).decode(errors="replace").strip()
            if output.endswith(endings):
                return output
            if not running or time.monotonic() > limit:
                raise _TrialFailed(output or "it printed nothing")
            time.sleep(0.05)

    def _remove_abandoned(self) -> None:
        """Remove what is left of a trial that was killed."""
        long_ago = time.time() - ABANDONED_SECONDS
        with suppress(APIError):  # another agent is at it too
            for container in self._api.containers(all=True, filters={"label": LABEL}):
                if int(container["Labels"][LABEL]) < long_ago:
                    self._api.remove_container(container["Id"], force=True)
            for network in self._api.networks(filters={"label": LABEL}):
                if int(network["Labels"][LABEL]) < long_ago:
                    self._api.remove_network(network["Id"])


def _missing_limits(output: str) -> list[Finding]:
    in_force = {words[0]: words[1] for line in output.splitlines() if len(words := line.split()) > 1}
    return [
        Finding(
            "warning",
            f"This engine does not limit a sandbox's {name}.",
            "Enable that cgroup controller; `docker info` names it in a warning.",
        )
        for name, asked in LIMITS.items()
        if in_force.get(name) != str(asked)
    ]
