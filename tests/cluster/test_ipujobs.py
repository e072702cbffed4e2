"""IPUJobs through the real kubectl, as an ordinary user of a project's namespace."""

import json
import re

import pytest

from tests.agent.control_plane import eventually
from tests.support.jobs import CLUSTER_STYLE, ipujob
from tests.support.team import team_job

pytestmark = pytest.mark.cluster
WAIT = "echo waiting; sleep 600"


def row(table, name):
    [found] = [re.split(r"\s{2,}", line) for line in table.splitlines() if line.startswith(f"{name} ")]
    return found[1:-1]  # without its name and its age


def test_a_guides_job_from_create_to_delete(cluster):
    def kubectl(*arguments, **options):
        done = cluster.script("kubectl", *arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    created = kubectl("create", "-f", "-", input=CLUSTER_STYLE)
    name = re.fullmatch(r"ipujob\.graphcore\.ai/(training-\w{5}) created\n", created)[1]
    cluster.job_in(name, "Completed")
    eventually(
        lambda: row(cluster.run("get", "pods"), f"{name}-worker-0")[:2] == ["0/1", "Completed"], "the pod"
    )
    log = kubectl("logs", f"{name}-worker-0")
    assert log.startswith("größer\n") and "has 2 reconfigurable IPUs" in log
    table = kubectl("get", "ipujobs")
    assert table.split()[:6] == ["NAME", "STATUS", "CURRENT", "DESIRED", "LASTMESSAGE", "AGE"]
    assert row(table, name) == ["Completed", "0", "1", "All instances done"]
    assert re.search(
        r"hostIPC was left out.*cpu was lowered from 32", kubectl("describe", "ipujob", name), re.S
    )

    spec = cluster.pods_of(name)[f"{name}-worker-0"]["spec"]
    assert spec["securityContext"]["runAsNonRoot"] and spec["automountServiceAccountToken"] is False
    assert not spec.get("hostIPC") and spec["containers"][0]["securityContext"]["capabilities"] == {
        "drop": ["ALL"]
    }
    [job] = cluster.api("GET", "/jobs?project=lab")["items"]
    assert (job["name"], job["status"]) == (name, "Completed")
    assert "größer" in cluster.api("GET", f"/jobs/{job['id']}/logs")

    kubectl("delete", "pod", f"{name}-worker-0")
    assert row(kubectl("get", "ipujobs"), name)[0] == "Completed"
    kubectl("delete", "ipujobs", name)
    eventually(lambda: not cluster.api("GET", "/jobs?project=lab")["items"], "the job to go")


def test_a_job_waits_in_the_one_queue_until_another_is_deleted(cluster, tmp_path):
    first = cluster.create(ipujob(WAIT, ipusPerJobInstance="16"))
    cluster.job_in(first, "Running")
    second = cluster.create(ipujob(ipusPerJobInstance="1"))
    assert cluster.job_in(second, "Pending", message="IPU")["currentReplicas"] == 0

    pod = f"{first}-worker-0"
    look = "import os, poptorch; print(os.getcwd(), os.environ['NUM_AVAILABLE_IPU'])"
    assert cluster.run("exec", pod, "--", "python", "-c", look) == "/notebooks 16\n"
    assert cluster.run("exec", pod, "--", "whoami") == "podbay\n"
    (tmp_path / "in").write_text("both ways")
    cluster.run("cp", tmp_path / "in", f"{pod}:/outputs/file")
    cluster.run("cp", f"{pod}:/outputs/file", tmp_path / "out")
    assert (tmp_path / "out").read_text() == "both ways"

    cluster.run("delete", "ipujobs", first)
    cluster.job_in(second, "Completed")
    eventually(lambda: not cluster.pods_of(first), "its pod to go")


def test_two_workers_on_two_nodes_give_the_weights_of_one_process(cluster):
    name = cluster.create(team_job(cleanPodPolicy="Workers"))
    cluster.job_in(name, "Running")
    pods = cluster.pods_of(name)
    assert set(pods) == {f"{name}-launcher", f"{name}-worker-0", f"{name}-worker-1"}
    assert len({pods[f"{name}-worker-{number}"]["spec"]["nodeName"] for number in (0, 1)}) == 2
    cluster.job_in(name, "Completed")
    log = cluster.run("logs", f"{name}-launcher")
    assert "instance 0 agrees, on 2 IPUs" in log and "instance 1 agrees, on 2 IPUs" in log
    eventually(lambda: set(cluster.pods_of(name)) == {f"{name}-launcher"}, "the workers' pods to go")


def test_a_job_uses_its_namespaces_claims_config_maps_and_secrets(cluster):
    claim = {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}},
    }
    cluster.run("create", "-f", "-", given=json.dumps(claim))
    cluster.run(
        "create", "configmap", "code", "--from-literal=run.sh=echo $(cat /keys/a) $CACHE_DIR $OWN > /data/out"
    )
    cluster.run("create", "secret", "generic", "keys", "--from-literal=a=first", "--from-literal=b=second")
    cluster.api("PUT", "/me/secrets/OWN", {"value": "the administrator's own"})
    volumes = [
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "code", "configMap": {"name": "code"}},
        {"name": "keys", "secret": {"secretName": "keys", "defaultMode": 0o400}},
    ]
    container = {
        "volumeMounts": [{"name": each["name"], "mountPath": f"/{each['name']}"} for each in volumes],
        "env": [{"name": "CACHE_DIR", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "b"}}}],
    }
    try:
        for script in ("bash /code/run.sh", "cat /data/out"):
            name = cluster.create(ipujob(script, container=container, pod={"volumes": volumes}))
            cluster.job_in(name, "Completed")
        assert cluster.run("logs", f"{name}-worker-0") == "first second\n"
        [pod] = cluster.pods_of(name).values()
        assert "fsGroup" not in pod["spec"]["securityContext"]  # which would change the claim's files
        assert "all of the project's files" in cluster.refusal("delete", "pvc", "podbay-files")
    finally:
        cluster.api("DELETE", "/me/secrets/OWN")
        cluster.run("delete", "--wait=false", "pvc/data", "configmap/code", "secret/keys")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ipujob(ipusPerJobInstance="3"), "power of two"),
        (ipujob(jobInstances=0), "jobInstances"),
        (ipujob(restartPolicy="Never"), "restartPolicy"),
        (ipujob(cleanPolicy="All"), 'unknown field "spec.cleanPolicy"'),
        (ipujob(name="x" * 54), "over 53 characters"),
        (ipujob(pod={"volumes": [{"name": "a", "hostPath": {"path": "/"}}]}), "does not allow hostPath"),
        (ipujob(container={"securityContext": {"privileged": True}}), "privileged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_schema_can_tell_is_refused_at_create(shared_cluster, content, cause):
    assert cause in shared_cluster.refusal("create", "-f", "-", given=content)


def test_any_other_mistake_fails_the_job_with_its_cause(cluster):
    def with_volume(**source):
        mount = {"volumeMounts": [{"name": "a", "mountPath": "/data"}]}
        return ipujob(container=mount, pod={"volumes": [{"name": "a", **source}]})

    mistakes = {
        "the largest has 16 IPUs": ipujob(ipusPerJobInstance="64"),
        "Podbay's own": with_volume(persistentVolumeClaim={"claimName": "podbay-files"}),
        'cannot be scheduled: 0/2 nodes are available: persistentvolumeclaim "absent" not found': with_volume(
            persistentVolumeClaim={"claimName": "absent"}
        ),
        'configmap "absent" not found': with_volume(configMap={"name": "absent"}),
    }
    for cause, name in {cause: cluster.create(content) for cause, content in mistakes.items()}.items():
        cluster.job_in(name, "Failed", message=cause)
        eventually(lambda name=name: not cluster.pods_of(name), "its pod to go")
    assert cluster.api.ipus_free() == 16


@pytest.mark.full
def test_scaling_adds_and_removes_workers_and_nothing_else_can_be_changed(cluster):
    name = cluster.create(ipujob(WAIT))
    for count in (3, 1, 2):
        cluster.run("scale", "ipujob", name, f"--replicas={count}")
        wanted = {f"{name}-worker-{number}" for number in range(count)}
        eventually(lambda wanted=wanted: set(cluster.pods_of(name)) == wanted, f"{count} pods")
        eventually(lambda count=count: cluster.status(name)["currentReplicas"] == count, "them to run")
        assert cluster.job_in(name, "Running", message="All instances running")["desiredReplicas"] == count
        eventually(lambda count=count: cluster.api.ipus_free() == 16 - count, "the IPUs")
    change = json.dumps({"spec": {"ipusPerJobInstance": "2"}})
    assert "Only jobInstances" in cluster.refusal("patch", "ipujob", name, "--type=merge", "-p", change)


@pytest.mark.full
def test_restart_and_clean_up_policies(cluster):
    twice = "echo x >> /outputs/runs; echo run $(wc -l < /outputs/runs); exit 7"
    retried = cluster.create(ipujob(twice, restartPolicy={"type": "OnFailure", "backOffLimit": 1}))
    cleaned = cluster.create(ipujob(cleanPodPolicy="All"))
    limited = cluster.create(ipujob(WAIT, activeDeadlineSeconds=5))
    assert cluster.job_in(retried, "Failed", message="status 7")["restartCount"] == 1
    assert cluster.run("logs", f"{retried}-worker-0") == "run 2\n"
    assert row(cluster.run("get", "pods"), f"{retried}-worker-0")[:2] == ["0/1", "Error"]
    cluster.job_in(cleaned, "Completed")
    eventually(lambda: not cluster.pods_of(cleaned), "its pod to go")
    cluster.job_in(limited, "Failed", message="time limit")
    assert cluster.run("logs", f"{limited}-worker-0") == "waiting\n"


@pytest.mark.full
def test_a_deleted_pod_counts_as_killed_and_a_job_deleted_in_podbay_takes_its_ipujob_along(cluster):
    restarted = cluster.create(ipujob(WAIT, restartPolicy={"type": "OnFailure"}))
    team = cluster.create(team_job(WAIT))
    for name, pod in ((restarted, "worker-0"), (team, "worker-1")):
        cluster.job_in(name, "Running")
        cluster.run("delete", "pod", f"{name}-{pod}")
    cluster.job_in(team, "Failed", message="Worker 1 ended")
    eventually(lambda: cluster.status(restarted)["restartCount"] == 1, "a restart")
    cluster.job_in(restarted, "Running")
    [job] = cluster.api("GET", f"/jobs?name={restarted}")["items"]
    cluster.api("DELETE", f"/jobs/{job['id']}")
    eventually(lambda: restarted not in cluster.run("get", "ipujobs,pods"), "the IPUJob and its pod to go")


@pytest.mark.full
def test_a_job_in_a_namespace_that_is_not_podbays_waits_until_it_is(cluster):
    cluster.kubectl("create", "namespace", "later")
    try:
        cluster.kubectl("create", "-n", "later", "-f", "-", given=ipujob(name="early").decode())

        def status():
            return cluster.get("-n", "later", "ipujob", "early")["status"]

        eventually(lambda: "kubectl label namespace later" in status().get("lastMessage", ""), status)
        cluster.kubectl("label", "namespace", "later", "podbay/release=podbay")
        eventually(lambda: status()["launcherStatus"] == "Completed", status, 180)
        assert "later" in [each["name"] for each in cluster.api("GET", "/projects")["items"]]
    finally:
        cluster.kubectl("delete", "namespace", "later")
