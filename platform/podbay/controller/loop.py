"""The controller's loop. It compares complete pictures, and a watch only makes it look sooner."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn
from uuid import UUID

import httpx2
from django.db import DatabaseError, OperationalError, close_old_connections
from lightkube import ALL_NS, ApiError, Client, KubeConfig

from podbay.controller import namespaces
from podbay.controller.ipujobs import NOT_FOUND, IPUJob, Resource
from podbay.controller.namespaces import Tenant
from workspaces import heartbeat
from workspaces.errors import Conflict, NotFound, Refusal
from workspaces.jobs import actions as jobs
from workspaces.models import Job, Status
from workspaces.protocol import kubernetes as labels

logger = logging.getLogger(__name__)

PASS_SECONDS = 0.5  # between two looks at the jobs
LIST_SECONDS = 5  # between two looks at Kubernetes, if the watch reports nothing


class Controller:
    """Serves the namespaces of one release, whose hosts share the storage pool of that name."""

    def __init__(self, release: str) -> None:
        self._release = release
        # The operator's proxy is for the way out of the cluster.
        self._client = Client(KubeConfig.from_env(), field_manager="podbay", trust_env=False)
        self._changed = threading.Event()
        self._resources: dict[UUID, Resource] = {}
        self._settled: set[tuple[UUID, int]] = set()  # with the generation for which there is nothing to do
        self._last_error = ""

    def run(self) -> NoReturn:
        threading.Thread(target=self._watch, daemon=True).start()
        next_list = 0.0
        while True:
            close_old_connections()
            try:
                if self._changed.is_set() or time.monotonic() >= next_list:
                    self._changed.clear()
                    self._take_in_cluster()
                    next_list = time.monotonic() + LIST_SECONDS
                self._follow_jobs()
                heartbeat.beat()
                self._last_error = ""
            except (httpx2.HTTPError, DatabaseError) as error:
                self._log_once(f"IPUJobs must wait: {error}")
                next_list = 0
            self._changed.wait(PASS_SECONDS)

    def _take_in_cluster(self) -> None:
        """Delete the jobs whose IPUJob has gone, and then make the new ones, which may reuse a name."""
        known = self._kept_ids()  # before the list, so that each one's IPUJob is older than that
        listed = (Resource(self._client, each) for each in self._client.list(IPUJob, namespace=ALL_NS))
        self._resources = {each.uid: each for each in listed if not each.is_being_deleted}
        self._settled = {each for each in self._settled if each[0] in self._resources}
        for job in Job.objects.filter(pk__in=known - self._resources.keys()):
            if job.plan.origin and job.plan.origin.storage_pool == self._release:
                with suppress(NotFound):  # somebody was quicker
                    jobs.delete(job, actor=None)
        tenants, problems = self._adopt_namespaces()
        for resource in self._resources.values():
            tenant = tenants.get(resource.namespace)
            if resource.uid not in known and (tenant is None or tenant.release == self._release):
                with self._failure_kept_to(resource):
                    self._admit(resource, tenant, problems.get(resource.namespace))

    def _adopt_namespaces(self) -> tuple[dict[str, Tenant], dict[str, Refusal]]:
        tenants, problems = namespaces.list_tenants(self._client), {}
        new = [each for each in tenants.values() if each.release == self._release and not each.project_id]
        for tenant in new:
            try:
                namespaces.adopt(self._client, tenant)
            except Refusal as refusal:
                problems[tenant.name] = refusal
        return namespaces.list_tenants(self._client) if new else tenants, problems

    def _admit(self, resource: Resource, tenant: Tenant | None, problem: Refusal | None) -> None:
        if resource.was_refused:
            return
        if resource.was_accepted or Job.objects.filter(pk=resource.uid).exists():
            resource.lose_job()
        elif tenant is None:
            command = f"kubectl label namespace {resource.namespace} {labels.RELEASE}={self._release}"
            resource.show_without_job(
                Status.PENDING, f"This namespace is not Podbay's. Its operator can run: {command}"
            )
        elif problem:
            resource.show_without_job(Status.PENDING, f"This namespace has no project yet. {problem}")
        else:
            try:
                resource.create_job(tenant, storage_pool=self._release)
            except Conflict as refusal:
                resource.show_without_job(Status.PENDING, str(refusal))

    def _follow_jobs(self) -> None:
        due = [uid for uid, each in self._resources.items() if (uid, each.generation) not in self._settled]
        loaded = ("workers__session__host", "workers__session__queue_entry")
        for job in Job.objects.kept().filter(pk__in=due).prefetch_related(*loaded):
            resource = self._resources[job.id]
            with self._failure_kept_to(resource):
                if resource.follow(job):
                    self._settled.add((resource.uid, resource.generation))

    def _kept_ids(self) -> set[UUID]:
        return set(Job.objects.kept().filter(through_kubectl=True).values_list("id", flat=True))

    @contextmanager
    def _failure_kept_to(self, resource: Resource) -> Iterator[None]:
        """Let the other IPUJobs go on, unless Kubernetes or the database is away."""
        try:
            yield
        except (httpx2.TransportError, OperationalError):
            raise
        except ApiError as error:
            if error.status.code != NOT_FOUND:
                self._log_once(f"The IPUJob {resource.namespace}/{resource.name} must wait: {error}")
        except Exception:
            logger.exception("The IPUJob %s/%s could not be handled", resource.namespace, resource.name)

    def _log_once(self, message: str) -> None:
        if message != self._last_error:
            logger.warning(message)
        self._last_error = message

    def _watch(self) -> None:
        while True:
            with suppress(httpx2.HTTPError):
                for event, listed in self._client.watch(IPUJob, namespace=ALL_NS):
                    metadata = listed["metadata"]
                    known = self._resources.get(UUID(metadata["uid"]))
                    if event == "DELETED" or known is None or known.generation != metadata["generation"]:
                        self._changed.set()
            time.sleep(LIST_SECONDS)
