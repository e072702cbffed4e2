"""What a host and the control plane say to each other.

Every few seconds, and whenever it is woken or has news, an agent posts a `Report` of all that it sees to
`SYNC_PATH`, with its host token as a bearer token. The answer is `Orders`: all that should be. Both are
complete pictures, so one that is lost or repeated changes nothing.

Readers ignore fields they do not know, so adding a field with a default keeps `VERSION`.
"""

from enum import StrEnum
from typing import Annotated, Literal
from uuid import UUID

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

VERSION = 2
SYNC_PATH = "/host/v1/sync"
TRANSFER_PATH = "/host/v1/transfers/{id}"
MAX_LOG_CHUNK = 64_000
MAX_LOG = 1_000_000
SHARED_MEMORY_BYTES = 8 * 2**30


def _storable(text: str) -> str:
    """PostgreSQL refuses NUL, and a sandbox may print anything."""
    return text.replace("\0", "\ufffd")


Text = Annotated[str, AfterValidator(_storable)]
Sentence = Annotated[str, AfterValidator(lambda text: _storable(text)[:1000])]
Slug = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$")]
Count = Annotated[int, Field(ge=0, lt=2**62)]
Folder = Literal["notebooks", "checkpoints", "datasets", "home", "state", "outputs"]
WORKING_FOLDERS: list[Folder] = ["notebooks", "checkpoints", "datasets", "home", "state"]


class EndReason(StrEnum):
    USER = "user"
    ADMIN = "admin"
    TIME_LIMIT = "time_limit"
    IDLE = "idle"
    UNCLAIMED = "unclaimed"
    OUT_OF_MEMORY = "out_of_memory"
    DISK_QUOTA = "disk_quota"
    DISK_FULL = "disk_full"
    HOST_LOST = "host_lost"
    SETUP_FAILED = "setup_failed"
    EXITED = "exited"


class Step(StrEnum):
    """The steps of a start, in order."""

    IMAGE = "image"
    SANDBOX = "sandbox"
    CLONE = "clone"
    PACKAGES = "packages"
    JUPYTER = "jupyter"


class Phase(StrEnum):
    PREPARING = "preparing"
    READY = "ready"
    STOPPING = "stopping"
    GONE = "gone"  # seen to be absent, and will never be started: the only report that frees IPUs
    UNKNOWN = "unknown"  # the runtime could not be asked


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore")


# Control plane to host


class Source(Message):
    """What fills a workspace's folder, once. A folder that was filled before is left alone."""

    kind: Literal["empty", "git", "folder", "template"] = "empty"
    location: str = ""  # a clone address, an absolute path on the host, or a template's slug
    ref: str = ""  # a branch, tag or commit; blank for the remote's default
    link: str = ""  # from a browser's address: a ref and then a path, which only the remote can tell apart
    max_bytes: int | None = None


class GitCredential(Message):
    url: str  # of a server, a group or one repository
    username: str
    token: str = Field(repr=False)


class Author(Message):
    """Whom commits name, until the user's own Git settings say otherwise."""

    name: str = "podbay"
    email: str = ""


class Command(Message):
    """What a job's worker runs in place of Jupyter. As in Kubernetes, `command` replaces an entry point."""

    command: list[str] = []
    args: list[str] = []
    working_dir: str = ""  # relative to the workspace's files
    environment: dict[str, str] = {}
    fresh: bool = False  # nothing of an earlier attempt is kept but its outputs


class Partition(Message):
    first: int
    count: int  # 0 on a CPU machine


class Home(Message):
    """Whose home folder a session mounts, or a copy takes along.

    A workspace that release 0.1.0 made has one home for everybody, until a host hands it to one person.
    """

    user: Count = 0  # an account's id
    common_goes_to: Count = 0
    common_was_shared: bool = False  # others have used it, so the credentials in it may be theirs


class SessionSpec(Message):
    workspace_id: UUID
    project_id: UUID
    home: Home = Home()
    image: str  # one of Podbay's own, or a registry's full name for it
    image_version: str = ""  # as an earlier session reported it; blank for the newest
    environment_epoch: int = 0  # when it grows, the installed packages are removed
    source: Source = Source()
    requirements_file: str = ""  # blank: requirements.txt, if there is one
    pip_packages: list[str] = []
    interface: Literal["lab", "notebook"] = "lab"
    partition: Partition
    cores: float
    memory_bytes: int
    environment: dict[str, str] = {}
    # For the owner who only wants their files, perhaps while over quota: install nothing.
    files_only: bool = False
    secrets: dict[str, str] = Field({}, repr=False)
    git_credentials: list[GitCredential] = []
    author: Author = Author()
    command: Command | None = None


class SessionOrder(Message):
    """`start` may create a sandbox; `run` only keeps one, and reports `gone` if there is none.

    A job's command waits for `run`, so no repeat of `start` can run it twice.
    """

    id: UUID
    wanted: Literal["start", "run", "stop"]
    spec: SessionSpec | None = None  # given with `start`
    # Counted from the moment the sandbox was ready. Growth is an extension, confirmed by `deadline`.
    time_limit_seconds: int
    idle_limit_seconds: int | None = None
    disk_quota_bytes: int | None = None


class CheckOrder(Message):
    """Find out, in a short-lived sandbox without IPUs, whether a queued session's source can be cloned."""

    session_id: UUID
    source: Source
    git_credentials: list[GitCredential] = []


class ChoreOrder(Message):
    """Work on a workspace's files, which but for `pack` waits until it has no session. All may be repeated.

    `purge` removes the files, and `trim` only `folders`. `export` PUTs them as a tar stream to
    `TRANSFER_PATH` with the move's id, and reports the digest of the tree. `import` GETs that stream, unpacks
    it aside, and puts it in place only if the unpacked tree has `digest`. `copy` makes the workspace from
    `folders` of the one called `source_id`, where "home" is one person's. `pack` PUTs one folder, renamed
    `title`, as a gzipped tar with the chore's own id.
    """

    id: UUID
    kind: Literal["purge", "trim", "export", "import", "copy", "pack"]
    workspace_id: UUID
    move_id: UUID | None = None
    digest: str = ""
    source_id: UUID | None = None
    folders: list[Folder] = []
    home: Home = Home()
    title: Slug = "files"
    max_bytes: int | None = None


class Orders(Message):
    """A sandbox of this installation and host that no order names is an orphan, to be removed."""

    version: int = VERSION
    installation: Slug
    host: Slug
    broker_url: str | None = None
    sync_seconds: float = 3
    sessions: list[SessionOrder] = []
    checks: list[CheckOrder] = []
    chores: list[ChoreOrder] = []
    # If the report asked: the versions of Podbay's own images that workspaces keep, each as `name:version`.
    pinned_images: list[str] | None = None


# Host to control plane


class HostFacts(Message):
    ipus: int = Field(ge=0, le=64)
    simulated: bool = True
    cores: float = Field(gt=0, lt=1e6)
    memory_bytes: Count
    # What its sandboxes can really have together. More may be on offer, as few sessions use all of theirs.
    usable_cores: int | None = Field(None, ge=1, lt=10**6)
    usable_memory_bytes: Count | None = None
    storage_pool: Slug
    isolation: Literal["docker", "docker-unfenced", "bubblewrap", "none"]
    ready: bool = True  # false until the toolkit and the default image are built
    disk_full: bool = False  # a disk is below its floor, so sessions that grow are stopped
    faulty_ipus: list[int] = Field([], max_length=64)  # their probe failed; nothing is placed on them
    warm_sandboxes: list[Slug] = Field([], max_length=64)  # unused ones, up and waiting for a session
    notices: list[Sentence] = Field([], max_length=20)  # what the operator should know


class Endpoint(Message):
    """Where the gateway finds Jupyter, whose base URL is `/s/<sandbox>/`."""

    sandbox: str = Field(pattern=r"^[0-9a-f]{32}$")  # random, and never used twice
    address: str = Field(pattern=r"^[A-Za-z0-9.:-]{1,253}$")
    port: int = Field(ge=1, le=65535)
    token: str = Field(pattern=r"^[A-Za-z0-9_-]{16,128}$")
    # As PEM: the only one that the gateway accepts there. Blank for plain HTTP, which is for loopback alone.
    certificate: str = Field("", pattern=r"^[A-Za-z0-9+/= \n-]*$", max_length=4000)


class LogChunk(Message):
    """Sent again until a sync succeeds; `offset`, in characters, makes the repeat harmless."""

    offset: Count
    text: Text = Field(max_length=MAX_LOG_CHUNK)


class ProjectReading(Message):
    """A project's folder in the host's pool. Several hosts may measure it, and the latest counts."""

    at: float = Field(ge=0, lt=1e12)  # Unix seconds, as the measuring began
    disk_bytes: Count
    has_files: bool = False  # in /storage, beside its cache


class Usage(Message):
    memory_bytes: Count | None = None
    disk_bytes: Count | None = None
    project: ProjectReading | None = None
    cpu_seconds: float = Field(0, ge=0, lt=1e12)  # since it began
    ipus_attached: int = Field(0, ge=0, le=64)
    out_of_memory_kills: int = Field(0, ge=0, lt=2**31)


class SessionReport(Message):
    id: UUID
    phase: Phase
    step: Step | None = None
    log: LogChunk | None = None
    warnings: list[Sentence] = Field([], max_length=50)  # about this start's set-up
    commit: str = Field("", pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})?$")
    filled: bool = False  # the workspace's folder holds its source, so the source is not needed again
    ref: Sentence = ""  # what the source's link turned out to name
    path: Sentence = ""  # likewise
    image: Sentence = ""
    image_version: str = Field("", pattern=r"^[\w:.-]{0,100}$")
    newer_image: bool = False  # than `image_version`
    endpoint: Endpoint | None = None  # with `ready`, unless it runs a command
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


class CheckReport(Message):
    session_id: UUID
    problem: Sentence = ""  # blank if the source is fine


class ChoreReport(Message):
    id: UUID
    problem: Sentence = ""  # blank if it was done
    digest: str = Field("", pattern=r"^[0-9a-f]{0,64}$")
    disk_bytes: Count = 0  # what is left after a trim


class Report(Message):
    """A session, check or chore stays in the report until the orders no longer name it."""

    version: int = VERSION
    sent_at: AwareDatetime
    facts: HostFacts
    sessions: list[SessionReport] = []
    checks: list[CheckReport] = []
    chores: list[ChoreReport] = []
    wants_pinned_images: bool = False
