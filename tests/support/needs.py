"""What a test does when the machine lacks a part."""

import os

import pytest


def need(what, present, remedy):
    """Skip with the reason; under CI=true, fail, so that a missing install step cannot hide."""
    if present:
        return
    reason = f"needs {what}: {remedy}"
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
