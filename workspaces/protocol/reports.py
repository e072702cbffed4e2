"""From an agent to the control plane: all that it sees on its host."""

from typing import Literal
from uuid import UUID

from pydantic import AwareDatetime, Field

from workspaces.protocol.common import (
    MAX_LISTED,
    MAX_LOG,
    MAX_LOG_CHUNK,
    MAX_WARM_SANDBOXES,
    VERSION,
    Count,
    EndReason,
    Message,
    Phase,
    Sentence,
    Slug,
    Step,
    Text,
)
from workspaces.protocol.results import Results


class HostFacts(Message):
    """What a host offers, and how well it is."""

    ipus: int = Field(ge=0, le=64)
    simulated: bool = True
    cores: float = Field(gt=0, lt=1e6)
    memory_bytes: Count
    # What its sandboxes can really have together. More may be on offer, as few sessions use all of theirs.
    usable_cores: int | None = Field(None, ge=1, lt=10**6)
    usable_memory_bytes: Count | None = None
    storage_pool: Slug
    isolation: Literal["docker", "docker-unfenced", "kubernetes", "kubernetes-unfenced", "bubblewrap", "none"]
    ready: bool = True  # false until the toolkit and the default image are built
    disk_full: bool = False  # a disk is below its floor, so sessions that grow are stopped
    disk_bytes: Count | None = None  # of the storage pool's disk
    disk_free_bytes: Count | None = None
    faulty_ipus: list[int] = Field([], max_length=64)  # their probe failed; nothing is placed on them
    warm_sandboxes: list[Slug] = Field([], max_length=MAX_WARM_SANDBOXES)  # unused ones, with Jupyter up
    notices: list[Sentence] = Field([], max_length=20)  # what the operator should know


class Endpoint(Message):
    """Where the gateway finds a deployment's server; or Jupyter, whose base URL is `/s/<sandbox>/`."""

    sandbox: str = Field(pattern=r"^[0-9a-f]{32}$")  # random, and never used twice
    address: str = Field(pattern=r"^[A-Za-z0-9.:-]{1,253}$")
    port: int = Field(ge=1, le=65535)
    token: str = Field(pattern=r"^[A-Za-z0-9_-]{16,128}$")
    # As PEM: the only one that the gateway accepts there. Blank for plain HTTP, which is for loopback alone.
    certificate: str = Field("", pattern=r"^[A-Za-z0-9+/= \n-]*$", max_length=4000)


class LogChunk(Message):
    """Part of a log.

    It is sent until a sync succeeds, and `offset`, in characters, makes a repeat harmless.
    """

    offset: Count
    text: Text = Field(max_length=MAX_LOG_CHUNK)


class ProjectReading(Message):
    """A project's folder in the host's pool. Several hosts may measure it, and the latest counts."""

    at: float = Field(ge=0, lt=1e12)  # Unix seconds, as the measuring began
    disk_bytes: Count
    has_files: bool = False  # in /storage, beside its cache


class Usage(Message):
    """What a session uses of its host."""

    memory_bytes: Count | None = None
    disk_bytes: Count | None = None
    project: ProjectReading | None = None
    cpu_seconds: float = Field(0, ge=0, lt=1e12)  # since it began
    ipus_attached: int = Field(0, ge=0, le=64)
    out_of_memory_kills: int = Field(0, ge=0, lt=2**31)


class SessionReport(Message):
    """All that a host knows of one session."""

    id: UUID
    phase: Phase
    step: Step | None = None
    log: LogChunk | None = None
    warnings: list[Sentence] = Field([], max_length=50)  # about this start's set-up
    environment_files: list[Sentence] | None = Field(None, max_length=20)  # that the set-up used
    commit: str = Field("", pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})?$")
    filled: bool = False  # the workspace's folder holds its source, so the source is not needed again
    ref: Sentence = ""  # what the source's link turned out to name
    path: Sentence = ""  # likewise
    image: Sentence = ""
    image_version: str = Field("", pattern=r"^[\w:.-]{0,100}$")
    newer_image: bool = False  # than `image_version`
    endpoint: Endpoint | None = None  # with `ready`, unless it is a job
    ready_at: AwareDatetime | None = None
    deadline: AwareDatetime | None = None  # as the sandbox itself now has it
    usage: Usage = Usage()
    # Set when the host, not an order, ends the session. `message` gives the cause and the remedy.
    end_reason: EndReason | None = None
    message: Sentence = ""
    # This host's fault, not the user's, and nothing ran, so once `gone` the session may be placed again.
    place_again: bool = False
    # Of a command.
    output_offset: int = Field(0, ge=0, le=MAX_LOG)  # where in the log the set-up ends
    exit_code: int | None = Field(None, ge=0, le=255)
    outputs: list[Sentence] = Field([], max_length=50)  # names at the top of /outputs, once it has ended
    results: Results | None = None  # whole, whenever they have changed


class CheckReport(Message):
    """The answer to a `CheckOrder`."""

    session_id: UUID
    problem: Sentence = ""  # blank if the source is fine


class ListedFile(Message):
    """One entry of a folder."""

    name: Text
    type: Literal["file", "folder", "other"]  # the last is a link or a special file, which is never read
    size_bytes: Count
    modified_at: AwareDatetime


class Listing(Message):
    """A folder's entries, folders first and then by name. `count` may be more than are listed."""

    items: list[ListedFile] = Field(max_length=MAX_LISTED)
    count: Count


Found = Literal["", "file", "folder", "nothing", "too_large"]


class StorageTaskReport(Message):
    """The answer to a `StorageTaskOrder`."""

    id: UUID
    problem: Sentence = ""  # blank if it was done
    digest: str = Field("", pattern=r"^[0-9a-f]{0,64}$")
    disk_bytes: Count = 0  # what is left after a trim
    found: Found = ""  # by a read


class Report(Message):
    """All that a host sees. A session, check or storage task stays in it until no order names it."""

    version: int = VERSION
    sent_at: AwareDatetime
    facts: HostFacts
    sessions: list[SessionReport] = []
    checks: list[CheckReport] = []
    storage_tasks: list[StorageTaskReport] = []
    wants_pinned_images: bool = False
