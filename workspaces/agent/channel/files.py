"""A sandbox's own folder on the host: messages to and from it, and its scratch space.

The other end is images/toolkit/podbay_toolkit/control.py. Nothing that a sandbox writes is trusted.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from workspaces.agent.channel import certificates
from workspaces.agent.network import operator_settings
from workspaces.filesystem import Owner, make_folder, read_untrusted, write_atomically
from workspaces.protocol import Author, GitCredential, Sentence, Step, Usage

USER = "podbay"
GIT_CONFIG = "[include]\npath = {}/etc/podbay/gitconfig\n[user]\nname = {}\nemail = {}\n"


class SetupNews(BaseModel):
    step: Step | None = None
    warnings: list[Sentence] = []
    filled: bool = False
    commit: str = ""
    ref: Sentence = ""
    path: Sentence = ""
    problem: Sentence = ""
    done: bool = False


class ServerNews(BaseModel):
    port: int | None = Field(None, ge=1, le=65535)
    last_active: FiniteFloat = 0
    sampled_at: FiniteFloat = 0


class ResultNews(BaseModel):
    """Of a job's command, if it ended by itself."""

    exit_code: int | None = Field(None, ge=0, le=255)


class ExitNews(BaseModel):
    code: int | None = None
    out_of_memory: bool = False


News = TypeVar("News", bound=BaseModel)


@dataclass(frozen=True)
class Mailbox:
    root: Path

    @property
    def control(self) -> Path:
        """Read-only inside the sandbox."""
        return self.root / "control"

    @property
    def run(self) -> Path:
        return self.root / "run"

    @property
    def tmp(self) -> Path:
        return self.root / "tmp"

    @property
    def localdata(self) -> Path:
        return self.root / "localdata"

    def create(self, owner: Owner, home: Path) -> None:
        # Root's sandboxes get in by their group. An ordinary user's group may hold other people.
        make_folder(self.root, 0o750 if os.geteuid() == 0 else 0o700, (0, owner[1]))
        make_folder(self.control, 0o755)
        for folder in (self.run, self.run / "outbox", self.tmp, self.localdata):
            make_folder(folder, 0o700, owner)
        uid, gid = owner
        self.write("passwd", f"root:x:0:0::/root:/bin/false\n{USER}:x:{uid}:{gid}::{home}:/bin/bash\n")
        self.write("group", f"root:x:0:\n{USER}:x:{gid}:\n")
        with suppress(FileExistsError):
            os.mkfifo(self.control / "bell")
        (self.control / "bell").chmod(0o644)

    def assign(self, name: str, facts: dict[str, Any]) -> None:
        """Give the sandbox its work, and wake the process that waits for that."""
        self.write("ca-bundle.crt", operator_settings.ca_bundle())
        self.tell(name, facts)
        with suppress(OSError):  # nobody waits yet
            bell = os.open(self.control / "bell", os.O_WRONLY | os.O_NONBLOCK)
            os.close(bell)

    def set_up_git(self, toolkit: Path, author: Author, credentials: list[GitCredential]) -> None:
        """For the toolkit's git, which finds this folder by PODBAY_GIT_SETTINGS."""
        make_folder(self.control / "git", 0o755)
        email = author.email or f"{author.name}@podbay.invalid"
        quoted = [json.dumps(str(text), ensure_ascii=False) for text in (toolkit, author.name, email)]
        self.write("git/config", GIT_CONFIG.format(*quoted))
        self.write("git/credentials.json", json.dumps([each.model_dump() for each in credentials]))

    def set_up_tls(self) -> None:
        """Make the key with which the sandbox's Jupyter server speaks TLS."""
        certificate, key = certificates.self_signed(self.root.name)
        self.write("tls.crt", certificate)
        self.write("tls.key", key)

    def certificate(self) -> str:
        """Blank if the sandbox speaks plain HTTP."""
        return read_untrusted(self.control, "tls.crt").decode()

    def write(self, name: str, content: str | bytes) -> None:
        write_atomically(self.control / name, content)

    def tell(self, name: str, facts: dict[str, Any]) -> None:
        self.write(f"{name}.json", json.dumps(facts, default=str))

    def set_deadline(self, unix_seconds: float) -> None:
        self.write("deadline", f"{round(unix_seconds)}\n")

    def setup(self) -> SetupNews:
        return self._read("setup", SetupNews)

    def server(self) -> ServerNews:
        return self._read("server", ServerNews)

    def usage(self) -> Usage:
        return self._read("usage", Usage)

    def result(self) -> ResultNews:
        return self._read("result", ResultNews)

    def exit(self) -> ExitNews:
        return self._read("exit", ExitNews)

    def log(self, offset: int) -> bytes:
        """The next whole lines, so that no character and no secret is cut in two."""
        chunk = read_untrusted(self.run, "outbox/log", offset=offset, limit=2**20)
        return chunk if len(chunk) == 2**20 else chunk[: max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1]

    def _read(self, name: str, model: type[News]) -> News:
        try:
            return model.model_validate_json(read_untrusted(self.run, f"outbox/{name}.json"))
        except ValidationError:
            return model()
