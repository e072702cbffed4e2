"""poprun's command line."""

from __future__ import annotations

import argparse
import os
import shlex
import socket
from dataclasses import dataclass, field

from ipusim import SDK_VERSION, hardware, settings
from ipusim.errors import SimulatorError

# A session's partition exists already.
WITHOUT_EFFECT = (
    "--allow-run-as-root",
    *("--numa-aware", "--num-ilds", "--print-topology", "--process-placement", "--sync-type"),
    *("--remove-partition", "--reset-partition", "--update-partition", "--vipu-allocation", "--vipu-cluster"),
    *("--vipu-partition", "--vipu-server-host", "--vipu-server-port", "--vipu-server-timeout"),
)
# With the number of values that each takes.
MPI_WITHOUT_EFFECT = {"--allow-run-as-root": 0, "--oversubscribe": 0, "--bind-to": 1, "--mca": 2}
FLAGS = ("-h", "--help", "--version", "-v", "-vv", "--vv", "--verbose")


@dataclass
class Launch:
    command: list[str]
    instances: int
    replicas: int
    ipus_per_replica: int
    heard: list[int]
    # The workers that run the instances. With none, they run on this machine.
    hosts: list[str] = field(default_factory=list)
    tag_output: bool = False
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def host_count(self) -> int:
        return len(self.hosts) or 1

    def instances_on(self, host: int) -> range:
        each = self.instances // self.host_count
        return range(host * each, (host + 1) * each)

    def check_share(self) -> None:
        """Refuse a run whose part on each host needs more IPUs than this one has."""
        replicas = self.replicas // self.host_count
        if replicas * self.ipus_per_replica > settings.ipu_count():
            raise SimulatorError(
                f"{_usage(replicas, self.ipus_per_replica)}, and this machine has {settings.ipu_count()}. "
                "Use fewer, or a larger machine type."
            )


def _usage(replicas: int, ipus_per_replica: int) -> str:
    return f"{replicas} replica(s) × {ipus_per_replica} IPU(s) need {replicas * ipus_per_replica} IPU(s)"


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1, not {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="poprun",
        usage="poprun [OPTIONS] COMMAND...",
        description="Runs several instances of a program, each on its own share of the simulated IPUs.",
        epilog=f"Accepted without effect: -v, {', '.join(WITHOUT_EFFECT)}.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--version", action="version", version=f"PopRun {SDK_VERSION} (simulated)")
    add("--num-instances", type=_count, default=1, metavar="N", help="processes to start")
    add("--num-replicas", type=_count, default=1, metavar="R", help="replicas in all of them together")
    add("--ipus-per-replica", type=_count, default=1, metavar="N")
    add("--only-output-from-instance", type=int, action="append", metavar="INDEX")
    add("--executable-cache-path", metavar="DIR")
    add("--host", "-H", metavar="A,B", help="the workers to run on; by default, all those of the job")
    mpi = ("--mpi-global-args", "--mpi-local-args")
    add(*mpi, dest="mpi", action="append", default=[], metavar="ARGS", help="--tag-output, or -x NAME=VALUE")
    add("-v", "-vv", "--vv", "--verbose", action="store_true", help=argparse.SUPPRESS)
    add(*WITHOUT_EFFECT, help=argparse.SUPPRESS)
    return parser


def _split(words: list[str]) -> tuple[list[str], list[str]]:
    """The options, each joined to its value because a value may begin with a dash; and the command."""
    options, rest = [], list(words)
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word == "--":
            break
        options.append(word if word in FLAGS or "=" in word or not rest else f"{word}={rest.pop(0)}")
    return options, rest


def parse(words: list[str]) -> Launch:
    options, command = _split(words)
    given, unknown = _parser().parse_known_args(options)
    if unknown:
        name = unknown[0].partition("=")[0]
        raise SimulatorError(f"{name} is not simulated. Leave it out; `poprun --help` lists the options.")
    if not command:
        raise SimulatorError("Name a program, as in `poprun --num-instances 2 --num-replicas 4 python x.py`.")
    launch = Launch(command, given.num_instances, given.num_replicas, given.ipus_per_replica, [])
    launch.hosts = _hosts(given.host)
    _check_counts(launch)
    launch.heard = given.only_output_from_instance or list(range(launch.instances))
    if not all(index in range(launch.instances) for index in launch.heard):
        raise SimulatorError(f"--only-output-from-instance must be from 0 to {launch.instances - 1}.")
    if given.executable_cache_path:
        launch.variables["POPTORCH_CACHE_DIR"] = given.executable_cache_path
    _apply_mpi_arguments(launch, " ".join(given.mpi))
    return launch


def _hosts(given: str | None) -> list[str]:
    text = given or os.environ.get("IPUSIM_POPRUN_HOSTS", "")
    hosts = [name.strip() for name in text.split(",") if name.strip()]
    if set(hosts) <= {"localhost", "127.0.0.1", socket.gethostname()}:
        return []
    if len(set(hosts)) < len(hosts):
        raise SimulatorError(f"A host is named twice in {text}. Name each once; they share the instances.")
    if any(name.count(":") == 1 for name in hosts):
        raise SimulatorError(f"Slots, as in {text}, are not simulated. Hosts share the instances equally.")
    return hosts


def _check_counts(launch: Launch) -> None:
    if launch.instances % launch.host_count:
        raise SimulatorError(
            f"{launch.instances} instance(s) cannot be shared equally by {launch.host_count} hosts. "
            "Make --num-instances a multiple of that, or name fewer with --host."
        )
    if launch.replicas % launch.instances:
        raise SimulatorError(
            f"{launch.replicas} replica(s) cannot be shared equally by {launch.instances} instances. "
            "Make --num-replicas a multiple of --num-instances."
        )
    needed = launch.replicas * launch.ipus_per_replica
    if not launch.hosts:
        launch.check_share()
    if needed != hardware.next_power_of_two(needed):
        usage = _usage(launch.replicas, launch.ipus_per_replica)
        raise SimulatorError(f"{usage}, but IPUs come in powers of two. Change one of those counts.")


def _apply_mpi_arguments(launch: Launch, text: str) -> None:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise SimulatorError(f"The MPI arguments cannot be read: {error}. Check their quotes.") from None
    while words:
        word = words.pop(0)
        if word == "--tag-output":
            launch.tag_output = True
        elif word == "-x" and words:
            name, assigned, value = words.pop(0).partition("=")
            if assigned or name in os.environ:
                launch.variables[name] = value if assigned else os.environ[name]
        elif word in MPI_WITHOUT_EFFECT:
            del words[: MPI_WITHOUT_EFFECT[word]]
        else:
            raise SimulatorError(f"The MPI argument {word} is not simulated. Leave it out.")
