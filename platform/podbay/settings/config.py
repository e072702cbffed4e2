"""The control plane's settings, read from `PODBAY_*` variables. The manual describes each."""

from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from podbay.settings import url_checks
from workspaces import paths

UP_HOST = "local"  # the name of the one host of `podbay up`


def _origin(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/") or parts.query:
        raise ValueError("write a scheme and a host with no path, as in https://podbay.example.org")
    netloc = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{netloc}"


Origin = Annotated[str, AfterValidator(_origin)]


class Config(BaseSettings):
    """The settings of the web server, the gateway and the worker. `workspaces.policy` has the quotas."""

    model_config = SettingsConfigDict(env_prefix="PODBAY_", env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Field(default_factory=paths.data_dir)
    secret_key: str = Field("", repr=False)
    database_url: Annotated[str, AfterValidator(url_checks.check_database)] = Field(
        "", pattern=r"^(postgres(ql)?://.*)?$", repr=False
    )
    redis_url: Annotated[str, AfterValidator(url_checks.check_redis)] = Field(
        "", pattern=r"^((rediss?|unix)://.*)?$", repr=False
    )
    host_redis_url: Annotated[str, AfterValidator(url_checks.check_hosts_redis)] = Field(
        "", pattern=r"^((rediss?|unix)://.*)?$", repr=False
    )

    console_url: Origin = "http://127.0.0.1:8000"
    gateway_url: Origin = "http://127.0.0.1:8001"
    workspace_domain: str = Field("localhost", pattern=r"^[a-z0-9.-]+$")
    jump_host: str = Field("", pattern=r"^([A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]{1,5})?)?$")
    grpc_address: str = Field("", pattern=r"^([A-Za-z0-9][A-Za-z0-9.-]*:[0-9]{1,5})?$")
    allowed_hosts: str = ""
    proxy_count: int = Field(0, ge=0)

    max_connections_per_user: int = Field(2000, ge=10)
    max_changes_per_day: int = Field(20_000, ge=1, lt=2**31)

    signup: Literal["open", "approval", "closed"] = "approval"
    email_url: Annotated[str, AfterValidator(url_checks.check_email)] = Field(
        "", pattern=r"^(smtp(s|\+tls)?://.*)?$", repr=False
    )
    email_from: str = "podbay@localhost"
    log_format: Literal["text", "json"] = "text"
    metrics_token: str = Field("", pattern=r"^(\S{16,})?$", repr=False)

    oidc_issuer: str = Field("", pattern=r"^(https://\S+|http://(localhost|127\.0\.0\.1)(:\d+)?(/\S*)?)?$")
    oidc_client_id: str = ""
    oidc_client_secret: str = Field("", repr=False)
    oidc_name: str = "single sign-on"

    # Set by `podbay up` for its own services; not for operators.
    under_up: bool = False

    @model_validator(mode="after")
    def _keep_workspaces_off_the_console_host(self) -> Self:
        """Refuse one host name for both: cookies ignore ports, so a workspace could set the console's."""
        if not self.origin_per_workspace and self.console_host == urlsplit(self.gateway_url).hostname:
            raise ValueError(
                "with PODBAY_WORKSPACE_DOMAIN=none, PODBAY_GATEWAY_URL needs another host name than "
                "PODBAY_CONSOLE_URL, since cookies ignore ports"
            )
        return self

    @model_validator(mode="after")
    def _oidc_is_whole(self) -> Self:
        if bool(self.oidc_issuer) != bool(self.oidc_client_id):
            raise ValueError("OpenID Connect needs both PODBAY_OIDC_ISSUER and PODBAY_OIDC_CLIENT_ID")
        return self

    @property
    def origin_per_workspace(self) -> bool:
        return self.workspace_domain != "none"

    @property
    def console_host(self) -> str:
        return urlsplit(self.console_url).hostname or ""

    @property
    def tls(self) -> bool:
        return self.console_url.startswith("https:")

    @property
    def control_dir(self) -> Path:
        """What only the control plane may read."""
        return self.data_dir / "control"


@cache
def config() -> Config:
    """Read the settings from the environment, once for each process."""
    return Config()
