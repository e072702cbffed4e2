"""From the control plane to an agent: all that should be on its host."""

from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field

from workspaces.protocol.common import VERSION, Count, Folder, Message, Slug

Interface = Literal["lab", "notebook"]


class Source(Message):
    """What fills a workspace's folder, once. A folder that was filled before is left alone."""

    kind: Literal["empty", "git", "folder", "template"] = "empty"
    location: str = ""  # a clone address, an absolute path on the host, or a template's slug
    ref: str = ""  # a branch, tag or commit; blank for the remote's default
    link: str = ""  # from a browser's address: a ref and then a path, which only the remote can tell apart
    max_bytes: int | None = None


class GitCredential(Message):
    """A sign-in for cloning and pushing."""

    url: str  # of a server, a group or one repository
    username: str
    token: str = Field(repr=False)


class GitKeys(Message):
    """Private keys for Git over SSH, where there are any, and the servers whose host keys are known."""

    own: str = Field("", repr=False)  # of the session's starter
    deploy: str = Field("", repr=False)  # of its project
    known_hosts: str = ""


class Author(Message):
    """Whom commits name, until the user's own Git settings say otherwise."""

    name: str = "podbay"
    email: str = ""


class Command(Message):
    """What a sandbox runs in place of Jupyter. As in Kubernetes, `command` replaces an entry point."""

    command: list[str] = []
    args: list[str] = []
    working_dir: str = ""  # relative to the workspace's files
    environment: dict[str, str] = {}
    fresh: bool = False  # nothing of an earlier attempt is kept but its outputs


class Partition(Message):
    """A block of a host's IPUs."""

    first: int
    count: int  # 0 on a CPU machine

    @property
    def ipus(self) -> range:
        """The numbers of its IPUs."""
        return range(self.first, self.first + self.count)

    def split(self, parts: int) -> "list[Partition]":
        """Divide it equally."""
        count = self.count // parts
        return [Partition(first=self.first + number * count, count=count) for number in range(parts)]

    def overlaps(self, other: "Partition") -> bool:
        """Say whether the two have an IPU in common."""
        return any(ipu in other.ipus for ipu in self.ipus)


class Home(Message):
    """Whose home folder a session mounts, or a copy takes along.

    A workspace that release 0.1.0 made has one home for everybody, until a host hands it to one person.
    """

    user: Count = 0  # an account's id
    common_goes_to: Count = 0
    common_was_shared: bool = False  # others have used it, so the credentials in it may be theirs


class NotebookWorkload(Message):
    """Jupyter, with the workspace's packages installed."""

    kind: Literal["notebook"] = "notebook"
    interface: Interface = "lab"


class FilesWorkload(Message):
    """Jupyter, only to reach the files. Nothing is installed, and a step that fails is only a warning."""

    kind: Literal["files"] = "files"
    interface: Interface = "lab"


class PodExtras(Message):
    """What a job that came through kubectl adds to its pods. The lists are in Kubernetes' own form."""

    container: str = "worker"
    labels: dict[str, str] = {}
    volumes: list[dict[str, Any]] = []
    volume_mounts: list[dict[str, Any]] = []
    env: list[dict[str, Any]] = []  # those that Kubernetes must look up
    env_from: list[dict[str, Any]] = []


class JobPod(Message):
    """A pod that belongs to an IPUJob. It has a name that users know, and stays when it has ended."""

    name: str
    job_name: str
    job_uid: UUID
    instance: int
    part: Literal["worker", "launcher"]
    extras: PodExtras


class JobWorkload(Message):
    """One instance's command, in Jupyter's place.

    With a `team`, the command is a launcher with no IPUs, and that many more sandboxes share the partition.
    """

    kind: Literal["job"] = "job"
    command: Command
    team: int = Field(0, ge=0, le=64)
    pods: list[JobPod] = []  # of a job that came through kubectl: the command's, and then the team's


class DeploymentWorkload(Message):
    """A server, in Jupyter's place. The session is ready once it listens."""

    kind: Literal["deployment"] = "deployment"
    command: Command


Workload = Annotated[
    NotebookWorkload | FilesWorkload | JobWorkload | DeploymentWorkload, Field(discriminator="kind")
]


class SessionSpec(Message):
    """All that a host needs in order to start a session."""

    workload: Workload
    workspace_id: UUID
    project_id: UUID
    home: Home = Home()
    of_participant: bool = False  # it only reads /storage, and has none of the project's caches
    image: str  # one of Podbay's own, or a registry's full name for it
    image_version: str = ""  # as an earlier session reported it; blank for the newest
    environment_epoch: int = 0  # when it grows, the installed packages are removed
    source: Source = Source()
    requirements_file: str = ""  # blank: whichever files the repository has
    pip_packages: list[str] = []
    partition: Partition
    cores: float
    memory_bytes: int
    environment: dict[str, str] = {}
    secrets: dict[str, str] = Field({}, repr=False)
    git_credentials: list[GitCredential] = []
    git_keys: GitKeys = GitKeys()
    author: Author = Author()


class SessionOrder(Message):
    """What should become of one session.

    `start` may create a sandbox; `run` only keeps one, and reports `gone` if there is none.
    A job's command waits for `run`, so no repeat of `start` can run it twice.
    """

    id: UUID
    wanted: Literal["start", "run", "stop"]
    spec: SessionSpec | None = None  # given with `start`, until the host reports a step
    # Counted from the moment the sandbox was ready. Growth is an extension, confirmed by `deadline`.
    time_limit_seconds: int
    idle_limit_seconds: int | None = None
    disk_quota_bytes: int | None = None


class CheckOrder(Message):
    """Find out, in a short-lived sandbox without IPUs, whether a queued session's source can be cloned."""

    session_id: UUID
    source: Source
    git_credentials: list[GitCredential] = []
    git_keys: GitKeys = GitKeys()


class StorageTaskOrder(Message):
    """Work on a workspace's files, safe to repeat. All but `pack` and `read` wait for its session to end.

    `purge` removes the files, and `trim` only `folders`. `export` PUTs them as a tar stream to
    `TRANSFER_PATH` with the move's id, and reports the digest of the tree. `import` GETs that stream, unpacks
    it aside, and puts it in place only if the unpacked tree has `digest`. `copy` makes the workspace from
    `folders` of the one called `source_id`, where "home" is one person's. `pack` PUTs one folder, renamed
    `title`, as a gzipped tar with the task's own id. `read` PUTs the file at `path` in one folder likewise,
    or a folder's `Listing`. `remove_home` removes one person's home, and `purge_project` a project's folder.
    """

    id: UUID
    kind: Literal["purge", "trim", "export", "import", "copy", "pack", "read", "remove_home", "purge_project"]
    workspace_id: UUID
    project_id: UUID
    move_id: UUID | None = None
    digest: str = ""
    source_id: UUID | None = None
    source_project_id: UUID | None = None
    outputs_of: UUID | None = None  # of the source's project; a copy gets its /outputs as notebooks/outputs
    folders: list[Folder] = []
    home: Home = Home()
    title: Slug = "files"
    path: str = ""
    max_bytes: int | None = None


class Orders(Message):
    """All that a host should be doing.

    A sandbox of its own that no order names is an orphan, to be removed.
    """

    version: int = VERSION
    installation: Slug
    host: Slug
    broker_url: str | None = None
    sync_seconds: float = 3
    sessions: list[SessionOrder] = []
    checks: list[CheckOrder] = []
    storage_tasks: list[StorageTaskOrder] = []
    warm_sandboxes: int = 0  # to have ready for a reservation, if that is more than the host keeps anyway
    # If the report asked: the versions of Podbay's own images that workspaces keep, each as `name:version`.
    pinned_images: list[str] | None = None
