"""A host's settings, read from PODBAY_* variables. The manual describes each."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from workspaces import paths
from workspaces.agent.errors import HostError
from workspaces.protocol import Slug

Isolation = Literal["docker", "kubernetes", "bubblewrap", "none"]
CredentialHolder = Literal[
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "HF_ENDPOINT"
]
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]

GIB = 2**30
CORES_PER_IPU = 6
MEMORY_GIB_PER_IPU = 18


class ClusterConfig(BaseModel, frozen=True, extra="forbid"):
    """Where and how an agent makes pods. The chart writes this, from its values."""

    release: str  # labels Podbay's namespaces, and begins their names
    namespace: str  # of Podbay's own services
    roles: dict[str, str] = {}  # cluster roles, each with the service account that gets it in every project's
    service_image: str
    images: dict[str, str]  # Podbay's own, by name, each with the toolkit inside
    pull_secret_file: Path | None = None
    storage_class: str | None = None
    claim_size: str = "200Gi"  # of each project
    scratch_size: str = "100Gi"  # of each pod
    datasets: dict[str, Any] | None = None  # a volume, without its name
    node_selector: dict[str, str] = {}
    tolerations: list[dict[str, Any]] = []
    pending_seconds: float = 60
    link_port: int = 8443  # the next one is the decoy, which network policies are to keep pods from


class HostConfig(BaseSettings):
    """A field `name` is set by the variable PODBAY_NAME, or by keyword."""

    model_config = SettingsConfigDict(env_prefix="PODBAY_", env_ignore_empty=True, frozen=True)

    url: str = Field("http://127.0.0.1:8000", pattern=r"^https?://[^/\s]+")
    host_token: str = Field("", repr=False)
    host_dir: Folder = Field(default_factory=lambda: paths.data_dir() / "host")
    host_storage_dir: Folder | None = None
    host_storage_pool: Slug | None = None
    host_datasets_dir: Folder | None = None
    host_executables_dir: Folder | None = None
    host_ipus: int = Field(16, ge=0, le=64)
    host_cores: float | None = Field(None, gt=0, lt=1e6)
    host_memory_gib: float | None = Field(None, gt=0, lt=1e6)
    host_address: str = Field("127.0.0.1", pattern=r"^[A-Za-z0-9.:-]{1,253}$")
    host_local_repositories: bool = False
    host_disk_grace_seconds: float = Field(60, ge=0)
    host_free_floor_gib: float | None = Field(None, ge=0, lt=1e6)
    host_warm_sandboxes: int = Field(2, ge=0, le=64)
    runtime: Literal["auto", "docker", "process"] = "auto"
    kubernetes: ClusterConfig | None = None  # if given, sandboxes are pods
    default_image: Slug = "pytorch"
    debian_mirror: str | None = Field(None, pattern=r"^https?://[^/\s]+")
    sandbox_uid: int = Field(61000, gt=0, lt=2**31)
    sandbox_user_namespaces: bool = True
    sandbox_allow: Annotated[list[str], NoDecode] = []
    sandbox_credentials: Annotated[list[CredentialHolder], NoDecode] = []
    sandbox_total_memory_gib: float | None = Field(None, ge=0.25, lt=1e6)
    sandbox_total_processes: int | None = Field(None, ge=64, le=2**22)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problems = (f"PODBAY_{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors())
            raise HostError(f"{'; '.join(problems)}. Correct the setting and start again.") from None

    @field_validator("sandbox_allow", "sandbox_credentials", mode="before")
    @classmethod
    def _split(cls, value: str | list[str]) -> list[str]:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @property
    def storage_dir(self) -> Path:
        return self.host_storage_dir or self.host_dir / "storage"

    @property
    def cores(self) -> float:
        """What the host offers. Limits are ceilings, so this may be more than the machine has."""
        return self.host_cores or CORES_PER_IPU * (self.host_ipus or 4)

    @property
    def memory_bytes(self) -> int:
        return int(GIB * (self.host_memory_gib or MEMORY_GIB_PER_IPU * (self.host_ipus or 4)))

    @property
    def sandbox_owner(self) -> tuple[int, int]:
        """The uid and gid of sandboxes. Here, only root can look after files that are not its own."""
        if os.geteuid() == 0 or self.kubernetes:
            return self.sandbox_uid, self.sandbox_uid
        return os.geteuid(), os.getegid()
