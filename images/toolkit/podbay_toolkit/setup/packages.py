"""Installs a workspace's requirements. A failure is a warning, and is tried again at the next start."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path

from podbay_toolkit import control
from podbay_toolkit.setup import requirements
from podbay_toolkit.setup.steps import Progress, spoken

INSTALL_SECONDS = 1200
SIMULATOR_WARNING = "WARNING: ipusim: "


class Installer:
    def __init__(self, venv: Path, progress: Progress) -> None:
        self.venv = venv
        self.progress = progress
        self.until = time.monotonic() + INSTALL_SECONDS

    def install_file(self, name: str) -> None:
        """A blank name means requirements.txt, if there is one."""
        file = control.path("notebooks") / (shown := name or "requirements.txt").lstrip("/")
        if not file.is_file():
            if name:
                self.progress.warn(
                    f"The requirements file {name} is not in the workspace, so nothing was installed "
                    "from it. Correct its path in the workspace's settings."
                )
        elif file.stat().st_size > requirements.MAX_BYTES:
            self.progress.warn(f"{shown} is over 1 MiB, so it was not read. Is it a requirements file?")
        elif requirements.pip_can_read(content := file.read_bytes()):
            self._install("requirements", shown, ["-r", str(file)], requirements.full_text(file))
        else:
            copy = file.with_name(".podbay-requirements.txt")  # beside it, for the files that it includes
            try:
                copy.write_text(requirements.decode(content), encoding="utf-8")
                self._install("requirements", shown, ["-r", str(copy)], requirements.full_text(file))
            finally:
                copy.unlink(missing_ok=True)

    def install_packages(self, packages: list[str]) -> None:
        self._install("packages", "the extra packages", ["--", *packages], "\n".join(packages))

    def _install(self, kind: str, what: str, arguments: list[str], text: str) -> None:
        if not text.strip():
            return
        python, receipt = self.venv / "bin/python", self.venv / f"podbay-{kind}.json"
        # Another Python version has a site-packages of its own.
        digest = hashlib.sha256(f"{python.resolve().name}\n{text}".encode(errors="replace")).hexdigest()
        if (warnings := _warnings_if_installed(receipt, digest)) is not None:
            self.progress.log(f"No change in {what}")
        else:
            self.progress.log(f"Installing {what}")
            receipt.unlink(missing_ok=True)
            pip = ["-m", "pip", "install", "--no-input", "--progress-bar=off", *arguments]
            # -I: a file of the repository that is called like a module of pip's must not replace it.
            outcome = self.progress.run([python, "-I", *pip], until=self.until, cwd=control.path("notebooks"))
            lines = (line.strip() for line in outcome.output.splitlines())
            warnings = [
                line.removeprefix(SIMULATOR_WARNING) for line in lines if line.startswith(SIMULATOR_WARNING)
            ]
            if outcome.ok:
                receipt.write_text(json.dumps({"digest": digest, "warnings": warnings}))
            else:
                cause = outcome.last_words("ERROR: ", "error: ")
                cause = f"it took over {spoken(INSTALL_SECONDS)}" if outcome.timed_out else cause
                warnings.append(
                    f"pip could not install {what}: {cause}. See the log; run pip in a terminal, "
                    "or correct the list and start again."
                )
        for warning in warnings:
            self.progress.warn(warning)


def _warnings_if_installed(receipt: Path, digest: str) -> list[str] | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        recorded = json.loads(receipt.read_text())
        if recorded["digest"] == digest:
            return [str(warning) for warning in recorded["warnings"]]
    return None
