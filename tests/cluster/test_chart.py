"""What the chart refuses, and what its accounts may do."""

import json

import pytest
import yaml

from deploy import crd
from deploy.cluster import release
from deploy.cluster.nodes import ClusterError
from podbay.up.broker import redis_settings

REQUIRED = {
    "images": {"service": "example.org/service:1", "sandboxes": {"pytorch": "example.org/pytorch:1"}},
    "hosts": {"rack-a": {"ipus": 4}},
}
AGENT, CONTROLLER = (f"--as=system:serviceaccount:podbay:podbay-{each}" for each in ("agent", "controller"))


def rendered(cluster, **values):
    text = cluster.helm(
        "template", "other", str(release.CHART), "--values=-", given=json.dumps(REQUIRED | values)
    )
    return [each for each in yaml.safe_load_all(text) if each]


def test_the_charts_copies_of_podbays_own_definitions_are_up_to_date():
    assert (release.CHART / "files/ipujobs.yaml").read_text() == crd.text()
    assert (release.CHART / "files/redis.conf").read_text().splitlines() == redis_settings("%s", "%s")


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"consoleURL": "https://a.example.org"}, "consoleURL"),
        ({"hosts": {"pod16": {"ipus": 128}}}, "ipus"),
        ({"hosts": {}}, "hosts"),
        ({"images": {}}, "images"),
        ({"ingress": {"enabled": True}}, "must begin with https://"),
    ],
)
def test_wrong_values_are_refused(shared_cluster, values, cause):
    with pytest.raises(ClusterError, match=cause):
        rendered(shared_cluster, **values)


@pytest.mark.cluster
def test_only_the_hosts_that_are_named_get_an_agent(shared_cluster):
    names = [each["metadata"]["name"] for each in rendered(shared_cluster) if each["kind"] == "StatefulSet"]
    assert [name for name in names if "host" in name] == ["other-host-rack-a"]


@pytest.mark.cluster
def test_with_external_servers_and_an_ingress_it_is_valid_and_runs_neither_server(shared_cluster):
    objects = rendered(
        shared_cluster,
        consoleUrl="https://podbay.example.org",
        gatewayUrl="https://notebooks.example.net",
        workspaceDomain="notebooks.example.net",
        ingress={"enabled": True, "consoleTlsSecret": "a", "gatewayTlsSecret": "b"},
        postgresql={"externalSecret": "database"},
        redis={"externalSecret": "broker"},
        settings={"PODBAY_MAX_CHANGES_PER_DAY": 20_000_000},
    )
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    shared_cluster.kubectl("apply", "--dry-run=server", "--filename=-", given=listed)
    workloads = {
        each["metadata"]["name"]: each for each in objects if each["kind"] in ("Deployment", "StatefulSet")
    }
    assert not {"other-postgresql", "other-redis"} & workloads.keys()
    variables = {
        each["name"]: each
        for each in workloads["other-web"]["spec"]["template"]["spec"]["containers"][0]["env"]
    }
    assert variables["PODBAY_DATABASE_URL"]["valueFrom"]["secretKeyRef"] == {"name": "database", "key": "url"}
    assert variables["PODBAY_MAX_CHANGES_PER_DAY"]["value"] == "20000000"
    [ingress] = [each["spec"] for each in objects if each["kind"] == "Ingress"]
    assert ingress["tls"][1] == {
        "hosts": ["notebooks.example.net", "*.notebooks.example.net"],
        "secretName": "b",
    }


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ((AGENT, "get", "secrets", "-n", "podbay"), "forbidden"),
        ((AGENT, "run", "a", "--image=a", "-n", "default"), "forbidden"),
        ((AGENT, "run", "a", "--image=a", "-n", "podbay-checks"), "no privilege"),
        ((AGENT, "create", "namespace", "other"), "release's name and label"),
        (
            (
                AGENT,
                "create",
                "rolebinding",
                "a",
                "--clusterrole=podbay-agent-in-project",
                "--user=a",
                "-n",
                "default",
            ),
            "only in namespaces that have the label",
        ),
        ((CONTROLLER, "run", "a", "--image=a", "-n", "lab"), "forbidden"),
        (
            (CONTROLLER, "patch", "namespace", "default", "-p", '{"metadata": {"labels": {"a": "b"}}}'),
            "forbidden",
        ),
        (("--as=researcher", "run", "a", "--image=a", "-n", "lab"), "forbidden"),
        (("--as=researcher", "get", "secrets", "-n", "podbay"), "forbidden"),
    ],
)
def test_each_account_keeps_to_its_work(shared_cluster, command, cause):
    dry_run = [] if "get" in command else ["--dry-run=server"]
    with pytest.raises(ClusterError, match=f"(?i){cause}"):
        shared_cluster.kubectl(*command, *dry_run)
