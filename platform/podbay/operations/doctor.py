"""`podbay doctor`: what is wrong with the parts that this machine's settings name. It changes no data."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from urllib.parse import urlsplit

import httpx
import redis
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from pydantic import ValidationError

from podbay.operations import access, tables
from podbay.settings.config import Config
from podbay.up.folder import DataFolder
from workspaces.agent.config import HostConfig
from workspaces.agent.doctor import diagnose
from workspaces.agent.errors import Finding, HostError
from workspaces.agent.host_folder import HostFolder
from workspaces.errors import Refusal
from workspaces.wording import counted, duration

MAX_SKEW_SECONDS = 5
TIMEOUT_SECONDS = 5
OLDEST_REDIS = (6, 2)

Findings = Iterator[Finding]


def examine(subjects: list[str], web: str | None, gateway: str | None) -> Iterator[tuple[str, Finding]]:
    """Check these subjects, or with none, all that apply here.

    One that is asked for and cannot be examined is an error.
    """
    if problems := list(_wrong_settings()):
        yield from (("settings", each) for each in problems)
        return
    doctor = _Doctor(web, gateway)
    for subject in subjects or doctor.checks:
        findings = list(_guarded(doctor.checks[subject]))
        if subjects and not findings:
            findings = [Finding("error", "It cannot be examined from here.", "Run podbay doctor to see why.")]
        yield from ((subject, each) for each in findings)


def _wrong_settings() -> Findings:
    try:
        from workspaces.policy import Policy  # importing it reads the settings too

        Config(), Policy(), HostConfig()
    except ValidationError as error:
        for each in error.errors():
            name = f"PODBAY_{str(each['loc'][0]).upper()}: " if each["loc"] else ""
            yield Finding("error", f"{name}{each['msg'].removeprefix('Value error, ')}.", "Correct it.")
    except HostError as error:
        yield Finding("error", str(error))


def _guarded(check: Callable[[], Findings]) -> Findings:
    try:
        yield from check()
    except Refusal as refusal:
        yield Finding("error", refusal.detail, refusal.remedy)
    except (HostError, OSError) as error:
        yield Finding("error", str(error), "Run this as the account that runs Podbay.")
    except DatabaseError as error:
        yield Finding("error", f"The database gave an error: {error}.", "Restore a backup if it is damaged.")


class _Doctor:
    def __init__(self, web: str | None, gateway: str | None) -> None:
        self.config, self.host_config = Config(), HostConfig()
        self._web_url, self._gateway_url = web, gateway
        self.in_fleet = bool(self.config.database_url or self.config.redis_url)
        self.is_agent = bool(self.host_config.host_token)
        self.checks = {
            "settings": self.settings,
            "database": self.database,
            "redis": self.redis,
            "web": self.web,
            "gateway": self.gateway,
            "worker": self.worker,
            "hosts": self.hosts,
            "agent": self.agent,
            "machine": self.machine,
        }

    @cached_property
    def up_url(self) -> str | None:
        """The console of the `podbay up` that holds the data folder, if one does."""
        return DataFolder(self.config.data_dir).running_console_url()

    @property
    def should_run(self) -> bool:
        return self.in_fleet or self.up_url is not None

    @cached_property
    def has_records(self) -> bool:
        """Whether the rows that the services keep can be read."""
        return self.should_run and all(each.level == "ok" for each in self._database_findings)

    def settings(self) -> Findings:
        config = self.config
        yield Finding("ok", "Every setting is valid.")
        is_local = config.console_host in ("127.0.0.1", "localhost", "::1")
        if not is_local and not config.tls:
            yield Finding(
                "warning", "Passwords and tokens cross the network in the clear.", "Put TLS in front."
            )
        if not is_local and config.workspace_domain == "localhost":
            yield Finding(
                "error",
                "Workspaces are at <id>.localhost, which other machines' browsers cannot reach.",
                "Set PODBAY_WORKSPACE_DOMAIN to a wildcard domain, or to none.",
            )
        if config.tls and not config.proxy_count:
            yield Finding(
                "warning",
                "All visitors seem to come from the TLS proxy, and so share one sign-in rate limit.",
                "Set PODBAY_PROXY_COUNT to the number of proxies in front.",
            )

    def database(self) -> Findings:
        yield from self._database_findings

    @cached_property
    def _database_findings(self) -> list[Finding]:
        return list(_guarded(self._examine_database))

    def _examine_database(self) -> Findings:
        if not self.in_fleet and not access.sqlite_file(self.config).exists():
            if not self.is_agent:
                yield Finding("ok", f"There is none yet; podbay up makes one in {self.config.data_dir}.")
            return
        access.setup_django_without_files()
        with access.direct_connection():
            if not access.has_tables(self.config):
                yield Finding("error", "It is empty.", "Run podbay migrate, or podbay restore.")
                return
            executor = MigrationExecutor(connection)
            tables.refuse_later_release(executor.loader.applied_migrations, executor.loader, "The database")
            missing = executor.migration_plan(executor.loader.graph.leaf_nodes())
        if missing:
            text = f"It lacks {counted(len(missing), 'migration')} of this release."
            yield Finding("error", text, "Run podbay migrate." if self.in_fleet else "Restart podbay up.")
        else:
            yield Finding("ok", f"{connection.display_name} answers, and has every migration.")

    def redis(self) -> Findings:
        if not self.in_fleet:
            return  # that of `podbay up` is private; the worker's sweeps show that it works
        if not self.config.redis_url:
            yield Finding("error", "None is named, so no worker can run.", "Set PODBAY_REDIS_URL.")
            return
        try:
            with _redis(self.config.redis_url) as client:
                facts = client.info()
            yield from _judge_redis(facts)
            yield from self._hosts_redis_user()
        except redis.RedisError as error:
            yield Finding("error", f"It cannot be used: {error}", "Check that it runs, and the Redis URLs.")

    def _hosts_redis_user(self) -> Findings:
        if not self.config.host_redis_url:
            yield Finding(
                "warning", "Hosts are not woken, so starts are slower.", "Set PODBAY_HOST_REDIS_URL."
            )
            return
        with _redis(self.config.host_redis_url) as client, suppress(redis.exceptions.NoPermissionError):
            client.llen("control:celery")
            yield Finding(
                "error",
                "The hosts' user can reach the control plane's tasks.",
                "Limit the user of PODBAY_HOST_REDIS_URL to the keys hosts:*.",
            )

    def web(self) -> Findings:
        if self.should_run:
            yield _ask(self._web_url or self.up_url or self.config.console_url, "PODBAY_CONSOLE_URL")
        elif not self.is_agent:
            yield Finding("ok", f"No podbay up is running on {self.config.data_dir}.")

    def gateway(self) -> Findings:
        url = self.config.gateway_url
        if self.up_url and (console := urlsplit(self.up_url)).port:
            url = f"http://{console.hostname}:{(console.port or 0) + 1}"
        if self.should_run:
            yield _ask(self._gateway_url or url, "PODBAY_GATEWAY_URL")

    def worker(self) -> Findings:
        if not self.has_records:
            return
        from workspaces.fleet.models import SWEEP_OUTAGE, Installation

        with access.direct_connection():
            swept_at = Installation.objects.values_list("swept_at", flat=True).first()
        age = swept_at and datetime.now(UTC) - swept_at
        text = f"The last sweep was {duration(age.total_seconds())} ago." if age else "No sweep has run."
        if age and age <= SWEEP_OUTAGE:
            yield Finding("ok", text)
        else:
            yield Finding("error", text, "Check that Redis, a worker and beat are running.")

    def hosts(self) -> Findings:
        if not self.has_records:
            return
        from workspaces.models import Host

        with access.direct_connection():
            hosts = list(Host.objects.in_fleet().with_ipus_held())
        if not any(host.state == "ready" for host in hosts):
            yield Finding("error", "No host is ready, so no session can start.", "Add one, or see below.")
        for host in hosts:
            kind = "simulated IPUs" if host.simulated else "IPUs"
            if host.state in ("offline", "pending"):
                yield Finding(
                    "warning", f"{host.name} is {host.state}.", "Run podbay doctor on that machine."
                )
                continue
            yield Finding(
                "ok", f"{host.name} is {host.state}; {host.ipus_free} of {host.ipus} {kind} are free."
            )
            yield from (Finding("warning", f"{host.name}: {notice}") for notice in host.notices)
            if abs(skew := host.clock_skew_seconds) > MAX_SKEW_SECONDS:
                yield Finding(
                    "warning",
                    f"The clock of {host.name} is {duration(abs(skew))} {'ahead' if skew > 0 else 'behind'}, "
                    "so its deadlines are shown wrongly.",
                    "Run NTP on it and on the control plane.",
                )

    def agent(self) -> Findings:
        if not self.is_agent:
            return
        folder = self.host_config.host_dir
        if HostFolder(folder).agent_is_running():
            yield Finding("ok", f"An agent is running on {folder}.")
        else:
            yield Finding("error", f"No agent is running on {folder}.", "Start podbay host.")
        yield _ask(self.host_config.url, "PODBAY_URL")

    def machine(self) -> Findings:
        if self.is_agent or not self.in_fleet or os.path.exists(self.host_config.host_dir):
            yield from diagnose(self.host_config)


def _ask(url: str, setting: str) -> Finding:
    try:
        answer = httpx.get(
            f"{url.rstrip('/')}/healthz", timeout=TIMEOUT_SECONDS, trust_env=url.startswith("https")
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return Finding(
            "error", f"{url} does not answer ({error}).", f"Start the service, or correct {setting}."
        )
    if answer.status_code != 200 or answer.text.strip() != "alive":
        return Finding(
            "error",
            f"{url} answers {answer.status_code}, but not as Podbay does.",
            f"Check {setting}, PODBAY_ALLOWED_HOSTS and the proxy in front.",
        )
    return Finding("ok", f"{url} answers.")


def _redis(url: str) -> redis.Redis:
    return redis.Redis.from_url(url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS)


def _judge_redis(facts: dict) -> Findings:
    version = str(facts["redis_version"])
    if tuple(map(int, version.split(".")[:2])) < OLDEST_REDIS:
        yield Finding("error", f"Redis {version} is too old for Celery.", "Install 6.2 or later.")
    else:
        yield Finding("ok", f"Redis {version} answers.")
    if facts["maxmemory_policy"] != "noeviction":
        yield Finding("error", "It may evict Celery's keys.", "Set its maxmemory-policy to noeviction.")
