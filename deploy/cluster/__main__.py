"""A two-node Kubernetes in Docker, with Podbay installed from the chart."""

import argparse
import os
import subprocess
import sys

from deploy.cluster import release
from deploy.cluster.nodes import NAMESPACE, Cluster, ClusterError
from workspaces.agent.images.environments import image_names
from workspaces.agent.runtimes.docker.engine import Engine
from workspaces.errors import ExplainedError

NAME = "podbay-cluster"
PASSED_ON = {
    "kubectl": f"run kubectl as a researcher, in the namespace {NAMESPACE}",
    "admin": "run kubectl as the cluster's administrator",
    "helm": "run Helm as the cluster's administrator",
}


def up(cluster: Cluster, port: int, images: list[str]) -> None:
    if problem := Engine().why_unusable():
        raise ClusterError(f"The cluster needs Docker, but {problem}.")
    cluster.require_absent()
    built = release.build_images(images)
    cluster.start(port, built.stand_ins.python, built.on_nodes)
    release.install(cluster, release.values(built, port))
    (cluster.folder / "admin-token").write_text(release.in_web(cluster, "cat", "/var/lib/podbay/admin-token"))
    print(f"Podbay is at http://127.0.0.1:{port}. Sign in with this link, or run scripts/cluster kubectl.")
    print(release.in_web(cluster, "podbay", "sign-in-link").strip())
    print(f"The administrator's API token is in {cluster.folder / 'admin-token'}.")


def pass_on(cluster: Cluster, command: str, arguments: list[str]) -> None:
    """Become kubectl or Helm, with this process's input and output."""
    if not cluster.admin_kubeconfig.exists():
        raise ClusterError("There is no cluster. Start one with scripts/cluster up.")
    if command == "helm":
        words = cluster.helm_command(*arguments)
    else:
        kubeconfig = cluster.admin_kubeconfig if command == "admin" else cluster.researcher_kubeconfig
        words = cluster.kubectl_command(kubeconfig, *arguments)
    os.execvp(words[0], words)


def main(arguments: list[str]) -> None:
    cluster = Cluster(os.environ.get("PODBAY_TEST_CLUSTER", NAME))
    if arguments and arguments[0] in PASSED_ON:  # before argparse, which would read their options
        pass_on(cluster, arguments[0], arguments[1:])
    parser = argparse.ArgumentParser(prog="scripts/cluster", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    starting = commands.add_parser("up", help="start it, and return once a job can run")
    starting.add_argument("--port", type=int, default=8100, help="the console's, and the first of five")
    starting.add_argument(
        "--image", action="append", default=[], choices=image_names(), help="beside pytorch"
    )
    commands.add_parser("down", help="remove it, with all its files")
    for name, description in PASSED_ON.items():
        commands.add_parser(name, help=description)
    given = parser.parse_args(arguments)
    if given.command == "up":
        up(cluster, given.port, sorted({"pytorch", *given.image}))
    else:
        cluster.remove()


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (ExplainedError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
