"""Deployments for tests of the control plane."""

from workspaces.deployments import actions as deployments
from workspaces.deployments.versions import Source


def deploy(workspace, *, actor=None, idle_seconds=None, **serving):
    actor, serving = actor or workspace.owner, {"server": "triton", "path": "models", **serving}
    source = Source.of_workspace(workspace, actor)
    return deployments.create("Model", source, serving, actor=actor, idle_seconds=idle_seconds)
