"""Reads what the toolkit has found out about an image from a registry."""

import json

from pydantic import ValidationError

from workspaces.agent.errors import SetupError
from workspaces.agent.images.base import CustomImageDetails
from workspaces.protocol.sandbox import SandboxPaths

COMMAND = [f"{SandboxPaths.toolkit}/bin/python", "-I", "-m", "podbay_toolkit.inspect_image"]


def read_details(name: str, output: str) -> CustomImageDetails:
    """Read the output of `COMMAND`, or raise `SetupError` if no session can run in the image."""
    try:
        facts = json.loads(output.splitlines()[-1])
        if "problem" in facts:
            raise cannot_work(name, str(facts["problem"])[:400])
        return CustomImageDetails(**facts)
    except (IndexError, TypeError, ValueError, ValidationError):
        said = " ".join(output.split())[-200:]
        cause = f"Jupyter does not start in it ({said}). It needs glibc 2.28 or later, which Alpine lacks"
        raise cannot_work(name, cause) from None


def cannot_work(name: str, cause: str) -> SetupError:
    return SetupError(f"The image {name} cannot work: {cause}. Choose another, or rebuild it.")
