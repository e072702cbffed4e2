"""The Docker images under every sandbox, each tagged with a fingerprint of what went into them."""

import re
import tempfile
from collections import deque
from collections.abc import Callable
from pathlib import Path

import docker
from docker.errors import ImageNotFound

from workspaces.agent.images import build_arguments, debian
from workspaces.agent.images.cache import Log, build_failed, build_lock, copy_source, fingerprint
from workspaces.agent.images.debian_mirror import own_debian_mirror
from workspaces.agent.network import operator_settings
from workspaces.agent.network.credentials import without_credentials
from workspaces.paths import bundled

_NOISE = re.compile(r"\s*(--->|Removing intermediate|$)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def debian_image(api: docker.APIClient, mirror: str | None, log: Log) -> str:
    """Build Debian's bare file system from a mirror's packages, with no registry, and return its tag."""

    def build(tag: str) -> None:
        with tempfile.TemporaryFile() as archive:
            debian.write_root(mirror or own_debian_mirror(), archive, log)
            archive.seek(0)
            repository, version = tag.split(":")
            api.import_image_from_data(archive, repository, version)

    return _build_once(api, _debian_tag(mirror), build, log)


def base_image(api: docker.APIClient, mirror: str | None, log: Log) -> str:
    """Build the image that all of Podbay's own are made on, and return its tag."""

    def build(tag: str) -> None:
        with tempfile.TemporaryDirectory() as context:
            copy_source(bundled("images") / "base", Path(context, "base"))
            Path(context, "ca-bundle.crt").write_bytes(operator_settings.ca_bundle())
            Path(context, "ca-bundle.crt").chmod(0o644)
            run_build(api, Path(context), "base/Dockerfile", tag, debian_image(api, mirror, log), mirror, log)

    return _build_once(api, base_tag(mirror), build, log)


def base_tag(mirror: str | None) -> str:
    """Give the tag that `base_image` returns, and build nothing."""
    return f"podbay/base:{fingerprint(_debian_tag(mirror), bundled('images') / 'base')}"


def _debian_tag(mirror: str | None) -> str:
    source = without_credentials(mirror or own_debian_mirror())
    return f"podbay/debian:{fingerprint(Path(debian.__file__), source)}"


def run_build(
    api: docker.APIClient, context: Path, dockerfile: str, tag: str, parent: str, mirror: str | None, log: Log
) -> None:
    """Build on `parent` with the operator's network settings. The Dockerfile in `context` may be changed."""
    arguments = build_arguments.for_dockerfile(context / dockerfile, mirror or own_debian_mirror())
    # On the host's network a build reaches the proxy and the mirrors just as the agent does.
    events = api.build(
        str(context),
        dockerfile=dockerfile,
        tag=tag,
        buildargs=arguments | {"BASE": parent},
        network_mode="host",
        forcerm=True,
        decode=True,
    )
    last_lines: deque[str] = deque(maxlen=3)
    unfinished = ""  # an event may end in the middle of a line, and so of a password
    for event in events:
        if "error" in event:
            raise build_failed(f"The image {tag}", " ".join(last_lines) or event["error"])
        *lines, unfinished = re.split(r"[\r\n]", unfinished + _COLOUR.sub("", event.get("stream", "")))
        for line in map(without_credentials, lines):
            if not _NOISE.match(line) and "were not consumed" not in line:
                log(line[:200])
                last_lines.append(line[:200])


def _build_once(api: docker.APIClient, tag: str, build: Callable[[str], None], log: Log) -> str:
    repository = tag.split(":")[0]
    if not _exists(api, tag):
        # One lock for all versions, so that a second build finds the first one's layers.
        with build_lock(repository.replace("/", "-"), log):
            if not _exists(api, tag):
                build(tag)
    return tag


def _exists(api: docker.APIClient, tag: str) -> bool:
    try:
        api.inspect_image(tag)
    except ImageNotFound:
        return False
    return True
