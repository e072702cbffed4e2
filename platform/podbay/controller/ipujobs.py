"""Keeps one IPUJob and its job in step. The job's id is the IPUJob's uid, so any step can be repeated."""

import json
from typing import Any
from uuid import UUID

from lightkube import ApiError, Client
from lightkube.generic_resource import create_namespaced_resource
from lightkube.resources.core_v1 import Pod
from lightkube.types import PatchType

from podbay.controller import namespaces, status
from podbay.controller.namespaces import Tenant
from workspaces.errors import Conflict, Refusal
from workspaces.jobs import actions as jobs
from workspaces.models import Host, Job, Status
from workspaces.protocol import kubernetes as labels
from workspaces.recipes.jobs.ipujob import JobFile
from workspaces.recipes.jobs.plan import Origin

_GROUP, _VERSION = labels.IPUJOB_VERSION.split("/")
IPUJob = create_namespaced_resource(_GROUP, _VERSION, labels.IPUJOB_KIND, "ipujobs")
FORBIDDEN, NOT_FOUND = 403, 404


class Resource:
    """One IPUJob, as it was last listed."""

    def __init__(self, client: Client, listed: dict[str, Any]) -> None:
        self._client = client
        self._listed = listed
        self.uid = UUID(listed["metadata"]["uid"])
        self.name: str = listed["metadata"]["name"]
        self.namespace: str = listed["metadata"]["namespace"]
        self.generation: int = listed["metadata"]["generation"]
        self.is_being_deleted = "deletionTimestamp" in listed["metadata"]
        self._instances: int = listed["spec"]["jobInstances"]
        self._status: status.Fields = listed.get("status", {})

    @property
    def was_refused(self) -> bool:
        return self._status.get("launcherStatus") == Status.FAILED and not self.was_accepted

    @property
    def was_accepted(self) -> bool:
        return "startTime" in self._status

    def create_job(self, tenant: Tenant, storage_pool: str) -> None:
        """Make its job. What may pass is raised as `Conflict`, and any other refusal fails it for good."""
        if not Host.objects.joined().filter(storage_pool=storage_pool).exists():
            raise Conflict(
                "no_hosts", "None of this cluster's hosts has joined yet.", "The job waits for one."
            )
        owner = namespaces.job_owner(tenant)
        content = {key: self._listed[key] for key in ("apiVersion", "kind", "spec")} | {
            "metadata": {"name": self.name}
        }
        origin = Origin(uid=self.uid, namespace=self.namespace, storage_pool=storage_pool)
        try:
            file = JobFile(json.dumps(content).encode(), origin)
            jobs.create(file, actor=owner, project=tenant.project_id)
        except Conflict:
            raise
        except Refusal as refusal:
            self.show_without_job(Status.FAILED, str(refusal))

    def follow(self, job: Job) -> bool:
        """Scale its job as it asks, and show the job's status. Say whether nothing more can change."""
        if job.desired != self._instances:
            try:
                jobs.scale(job, self._instances)
            except Conflict as refusal:
                self._show(status.of_job(job) | {"lastMessage": f"It is not scaled yet. {refusal}"})
            return False
        self._remove_pods(job)  # first, so that whoever waits for the status finds them going
        self._show(status.of_job(job))
        return job.has_ended

    def show_without_job(self, state: Status, message: str) -> None:
        self._show(status.without_job(state, message, self._instances))

    def lose_job(self) -> None:
        """Follow a job that was deleted in Podbay. One that Podbay has forgotten is not run again."""
        if Job.objects.filter(pk=self.uid).exists():
            self._client.delete(IPUJob, self.name, namespace=self.namespace)
        elif self._status.get("launcherStatus") not in (Status.COMPLETED, Status.FAILED):
            self.show_without_job(Status.FAILED, "Podbay no longer has this job. Create it again.")

    def _show(self, fields: status.Fields) -> None:
        if any(self._status.get(name) != value for name, value in fields.items()):
            # With the uid, Kubernetes refuses this for a newer IPUJob of the same name.
            patch = {"metadata": {"uid": str(self.uid)}, "status": fields}
            self._client.patch(
                IPUJob.Status, self.name, patch, namespace=self.namespace, patch_type=PatchType.MERGE
            )
            self._status |= fields

    def _remove_pods(self, job: Job) -> None:
        """Delete the pods of workers that were removed, and at the end those that cleanPodPolicy names."""
        removed = {str(worker.number) for worker in job.workers.all() if worker.removed_at}
        cleans_team = job.has_ended and job.plan.clean_up == "Workers"
        if not (removed or cleans_team):
            return
        for pod in self._pods():
            metadata = pod.metadata
            assert metadata and metadata.name and metadata.labels
            is_worker = metadata.labels.get(labels.PART) == "worker"
            is_due = metadata.labels.get(labels.INSTANCE) in removed or (cleans_team and is_worker)
            if is_due and not metadata.deletionTimestamp:
                self._delete_pod(metadata.name)

    def _pods(self) -> list[Pod]:
        try:
            return list(self._client.list(Pod, namespace=self.namespace, labels={labels.JOB: str(self.uid)}))
        except ApiError as error:
            if error.status.code != FORBIDDEN:
                raise
        return []  # an agent grants that right as it makes the namespace's first pod

    def _delete_pod(self, name: str) -> None:
        try:
            self._client.delete(Pod, name, namespace=self.namespace)
        except ApiError as error:
            if error.status.code != NOT_FOUND:
                raise
