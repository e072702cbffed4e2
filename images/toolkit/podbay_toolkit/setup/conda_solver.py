"""Has micromamba find out which of a file's packages can be installed, and whether beside the SDK."""

import json
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from podbay_toolkit import control, micromamba
from podbay_toolkit.environment_files.conda_file import CondaFile, package_name
from podbay_toolkit.environment_files.requirements import Line
from podbay_toolkit.setup.failures import Failures, GivenUp, places
from podbay_toolkit.setup.steps import INSTALL_SECONDS, Outcome, Progress, duration

FOR_KERNELS = ["pip", "ipykernel", "ipywidgets"]  # which otherwise come from the image
CONDA_FORGE = "conda-forge"
# Anaconda's own channels need a licence from it, and conda-forge has their packages.
MEANS_CONDA_FORGE = re.compile(r"conda-forge|(no)?defaults|anaconda|main|pkgs/\w+|.*repo\.anaconda\.com.*")
FOR_GPUS = re.compile(
    r"cudatoolkit|cudnn|nccl|cpuonly|pytorch-(cuda|mutex)|cuda(-.*)?|libcu(blas|fft|rand|solver|sparse)"
)

_ONLY_JSON = ("--json", "--log-level=off")
_UNSOLVABLE = "Could not solve for environment specs"
_BLAMED = re.compile(r"(?m)^    [├└]─ (?P<spec>\S+)(?P<why>.*)")
_UNREADABLE = re.compile(r'(?:Error parsing|Invalid|Failed to parse)[^"\n]*"(?P<text>[^"]+)"')


@dataclass(frozen=True)
class Choice:
    """One way to make the environment: what to add to the file's packages, and what to hold to."""

    specs: list[str]
    pins: list[str] = field(default_factory=list)
    has_sdk: bool = False

    def held_to(self, pins: list[str]) -> "Choice":
        return replace(self, pins=[*self.pins, *pins])


@dataclass(frozen=True)
class Build:
    """One file of a channel."""

    name: str
    version: str
    tag: str  # such as py39h24b94d4_1
    timestamp: int  # 0 for the oldest, which do not say
    needs_python: bool

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Build":
        needs_python = "python" in map(package_name, record["depends"])
        return cls(record["name"], record["version"], record["build"], record["timestamp"], needs_python)


class Solver:
    """Narrows a file's packages down to those that go together."""

    def __init__(self, wanted: CondaFile, prefix: Path, progress: Progress, until: float) -> None:
        self._prefix, self._progress, self._until = prefix, progress, until
        self.failed: Failures = {}
        self.lost_channels: list[str] = []
        self._channels = [each for each in wanted.channels if not MEANS_CONDA_FORGE.fullmatch(each)]
        if for_gpus := [line for line in wanted.packages if FOR_GPUS.fullmatch(package_name(line.text))]:
            progress.log(f"There is no GPU here, so these are left out: {places(for_gpus)}")
        self.lines = [line for line in wanted.packages if line not in for_gpus]
        for line in self.lines:
            if (channel := line.text.rpartition("::")[0]) and not MEANS_CONDA_FORGE.fullmatch(channel):
                self._channels.append(channel)

    def choose(self, choices: list[Choice]) -> Choice:
        """Give the first choice that works, after leaving out the lines with which none does."""
        while True:
            for choice in choices:
                outcome = self.run("create", choice, self.lines, "--dry-run", quiet=True)
                if outcome.ok:
                    return choice
                if self._mend(outcome):
                    break
            else:
                self._drop_conflict(outcome)

    def solve(self, choice: Choice, lines: list[Line]) -> dict[str, Build]:
        """Give what a new environment would have, by name, or nothing if there can be none."""
        outcome = self.run("create", choice, lines, "--dry-run", *_ONLY_JSON, quiet=True)
        records = json.loads(outcome.output)["actions"]["LINK"] if outcome.ok else []
        return {record["name"]: Build.from_record(record) for record in records}

    def search(self, choice: Choice, specs: list[str]) -> list[Build]:
        """List the channels' builds that match any of the specs."""
        outcome = self._micromamba(["search", *_ONLY_JSON], choice, specs, quiet=True)
        records = json.loads(outcome.output)["result"]["pkgs"] if outcome.ok else []
        return [Build.from_record(record) for record in records]

    def run(
        self, verb: str, choice: Choice, lines: list[Line], *options: str, quiet: bool = False
    ) -> Outcome:
        """Have micromamba create the environment, or install into it."""
        # A trial is of a new environment, whatever is installed.
        prefix = Path(os.environ["TMPDIR"], "conda-trial") if "--dry-run" in options else self._prefix
        specs = [*(line.text for line in lines), *choice.specs]
        return self._micromamba([verb, f"--prefix={prefix}", *options], choice, specs, quiet=quiet)

    def write_settings(self, choice: Choice) -> None:
        """Write micromamba's settings. The last ones stay, for a later `conda install` in a cell."""
        session = control.session()["environment"]
        settings = {
            "channels": [*dict.fromkeys(self._channels), session.get("PODBAY_CONDA_CHANNEL", CONDA_FORGE)],
            "pinned_packages": choice.pins,
            "ssl_verify": session["SSL_CERT_FILE"],
            "always_yes": True,
            "always_copy": True,  # the downloads are in scratch space
            "compile_pyc": False,  # Python does that for the few modules that are used
            "register_envs": False,
            "local_repodata_ttl": 3600,
        }
        Path(micromamba.variables_for(self._prefix)["CONDARC"]).write_text(json.dumps(settings))

    def _micromamba(self, arguments: list[str], choice: Choice, specs: list[str], *, quiet: bool) -> Outcome:
        self.write_settings(choice)
        variables = micromamba.variables_for(self._prefix)
        assignments = [f"{name}={value}" for name, value in variables.items()]
        command = [micromamba.PROGRAM, *arguments, f"--rc-file={variables['CONDARC']}"]
        without_channels = [spec.rpartition("::")[2] for spec in specs]
        outcome = self._progress.run(
            ["env", *assignments, *command, "--", *without_channels], until=self._until, quiet=quiet
        )
        if outcome.timed_out:
            raise GivenUp(f"the set-up took over {duration(INSTALL_SECONDS)}")
        return outcome

    def _mend(self, outcome: Outcome) -> bool:
        """Leave out what no choice could have, and say whether there was any such thing."""
        before = list(self.lines), list(self._channels)
        if _UNSOLVABLE in outcome.output:
            for name in (
                found["spec"] for found in _BLAMED.finditer(outcome.output) if "not exist" in found["why"]
            ):
                self._loosen_or_drop(name)
        elif found := _UNREADABLE.search(outcome.output):
            self._drop(
                [line for line in self.lines if found["text"] in line.text][:1], "it is not a valid spec"
            )
        elif self._channels:
            named = [each for each in self._channels if f"{each.rstrip('/')}/" in outcome.output]
            self.lost_channels += named or self._channels
            self._channels = [each for each in self._channels if each not in self.lost_channels]
        if is_mended := (self.lines, self._channels) != before:
            self._progress.log(outcome.output.strip())
        elif _UNSOLVABLE not in outcome.output:
            self._progress.log(outcome.output.strip())
            raise GivenUp(outcome.last_line("critical libmamba "))
        return is_mended

    def _loosen_or_drop(self, name: str) -> None:
        """An exported file names builds, which another system or channel does not have."""
        for index, line in enumerate(self.lines):
            if package_name(line.text) == name and (loose := _without_build(line.text)) != line.text:
                self.lines[index] = replace(line, text=loose)
                return
        missing = [line for line in self.lines if package_name(line.text) == name]
        self._drop(missing, "its channels have no such package or version for Linux")

    def _drop_conflict(self, outcome: Outcome) -> None:
        """Of the lines that conflict, leave out the last. Python's own goes only if it stands alone."""
        self._progress.log(outcome.output.strip())
        names = [found["spec"] for found in _BLAMED.finditer(outcome.output)]
        if not (blamed := [line for line in self.lines if package_name(line.text) in names]):
            raise GivenUp("its packages do not go together")
        last = max(blamed, key=lambda line: (package_name(line.text) != "python", line.number))
        others = ", ".join(dict.fromkeys(name for name in names if name != package_name(last.text)))
        self._drop([last], f"it does not go with {others or 'what it needs'}")

    def _drop(self, lines: list[Line], cause: str) -> None:
        self.failed |= dict.fromkeys(lines, cause)
        self.lines = [line for line in self.lines if line not in lines]


def _without_build(spec: str) -> str:
    """Turn `numpy=1.19.2=py38_0` into `numpy=1.19.2`."""
    found = re.fullmatch(r"([^=<> ]+(?:==?| )[^=<>, ]+)[= ][\w.*+]+", spec)
    return found[1] if found else spec
