"""The operator's rules, read from `PODBAY_*` variables. The manual describes each."""

from datetime import timedelta
from typing import Literal

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

MIN_TIME_LIMIT_SECONDS = 10

# A sandbox ends itself at its deadline, so this long afterwards it is gone even if nobody saw it go.
PRESUMED_GONE_AFTER = timedelta(seconds=60)


class Policy(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PODBAY_", env_ignore_empty=True)

    default_image: str = "pytorch"
    default_machine_type: str = "IPUx4"

    start_limit_seconds: int = Field(110 * 60, ge=1)  # the sum of the limits that a host puts on each step
    max_session_seconds: int = Field(24 * 3600, ge=MIN_TIME_LIMIT_SECONDS)
    idle_limit_seconds: int = Field(3600, ge=0)
    claim_limit_seconds: int = Field(600, ge=1)
    reservation_claim_seconds: int = Field(900, ge=1)
    reservation_warm_seconds: int = Field(600, ge=0)
    host_silence_seconds: int = Field(20, ge=1)
    sync_seconds: float = Field(3, gt=0)
    max_open_without_ipus: int = Field(4, ge=1)
    trash_days: float = Field(7, ge=0)
    retention_days: float | None = Field(None, ge=1, lt=1e5)
    max_repository_gib: float = Field(5, gt=0, lt=1e6)
    max_download_gib: float = Field(20, gt=0, lt=1e6)
    allowed_images: str = ""
    unisolated_sessions: Literal["administrators", "everyone"] = "administrators"

    job_limit_seconds: int = Field(24 * 3600, ge=MIN_TIME_LIMIT_SECONDS, lt=2**31)
    job_backoff_seconds: float = Field(2, ge=0)

    deployment_lease_seconds: int = Field(600, ge=2 * MIN_TIME_LIMIT_SECONDS, le=24 * 3600)

    quota_ipus: int | None = Field(None, ge=0)
    quota_ipu_hours: float | None = Field(None, ge=0)
    quota_workspaces: int | None = Field(None, ge=0)
    quota_disk_gib: float | None = Field(None, ge=0)


policy = Policy()
