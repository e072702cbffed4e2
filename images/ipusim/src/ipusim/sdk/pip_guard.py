"""Makes Graphcore's requirements files install without replacing the image's framework.

It filters what pip has already parsed, so nested files, encodings and markers behave as in pip.
pip has no public API for that; the three methods wrapped here are the same from pip 22 to 25.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from ipusim.sdk.frameworks import FRAMEWORKS, Framework
from ipusim.text import printable

FRAMEWORK_INDEX = "download.pytorch.org"
RENAMED = {"sklearn": "scikit-learn"}
LOGGER = "graphcore-cloud-tools"
EXAMPLES_UTILS = "examples-utils"
HOW_TO_SWITCH_OFF = "IPUSIM_PIP_GUARD=off lets pip do as asked."


def start(framework_name: str | None) -> None:
    guard = Guard(FRAMEWORKS[framework_name] if framework_name else Framework())
    try:
        command = importlib.import_module("pip._internal.cli.req_command").RequirementCommand
        command.get_requirements = guard.wrap_get_requirements(command.get_requirements)
        for backend in ("pkg_resources", "importlib"):
            # pip itself loads the first only where it is still supported.
            if backend == "importlib" or sys.version_info < (3, 14):
                distribution = importlib.import_module(f"pip._internal.metadata.{backend}").Distribution
                distribution.iter_dependencies = guard.wrap_iter_dependencies(distribution.iter_dependencies)
        candidates = importlib.import_module("pip._internal.resolution.resolvelib.candidates")
        candidate = candidates._InstallRequirementBackedCandidate
        candidate._check_metadata_consistency = guard.wrap_check(candidate._check_metadata_consistency)
    except (ImportError, AttributeError):
        guard.warn(
            "This version of pip cannot be guarded, and may replace the image's framework. Use pip 25."
        )


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _installed(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def _parse(line: str, *, constraint: bool = False) -> Any:
    constructors = importlib.import_module("pip._internal.req.constructors")
    return constructors.install_req_from_line(line, constraint=constraint, user_supplied=not constraint)


def _beyond(specifier: Any, bound: str) -> bool:
    """Whether a specifier allows only versions above an upper bound."""
    allowed = _parse(f"any{bound}").specifier
    floors = [
        clause.version.rstrip(".*") for clause in specifier if clause.operator in ("==", ">=", ">", "~=")
    ]
    return any(not allowed.contains(floor, prereleases=True) for floor in floors)


def _below(specifier: Any, oldest: str) -> bool:
    """Whether a specifier allows only versions before `oldest`."""
    up_to = _parse(f"any<={oldest}").specifier
    ceilings = [clause for clause in specifier if clause.operator in ("==", "<=", "<", "~=")]
    return any(up_to.contains(one.version.rstrip(".*")) and not one.contains(oldest) for one in ceilings)


def _name(request: Any) -> str:
    if request.name:
        return _canonical(request.name)
    # A bare Git address has no name until it is cloned.
    match = re.search(
        rf"/graphcore/({LOGGER}|{EXAMPLES_UTILS})(\.git|@|/?$)", request.link.path if request.link else ""
    )
    return match[1] if match else ""


class Guard:
    def __init__(self, framework: Framework) -> None:
        self.framework = framework
        self.kept = {name: version for name in framework.kept if (version := _installed(name))}
        self.active = False
        self._said: set[str] = set()

    def warn(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            print(f"WARNING: ipusim: {printable(message)}", file=sys.stderr, flush=True)

    def wrap_get_requirements(self, original: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
        def get_requirements(command: Any, args: Any, options: Any, finder: Any, *rest: Any) -> list[Any]:
            requests = original(command, args, options, finder, *rest)
            # Installing elsewhere, as pip does for a build's own tools, cannot harm the image.
            self.active = command.name == "install" and not (options.target_dir or options.prefix_path)
            if not self.active:
                return requests
            self._drop_framework_index(finder)
            return self._filter(requests)

        return get_requirements

    def wrap_iter_dependencies(self, original: Callable[..., Any]) -> Callable[..., Iterator[Any]]:
        def iter_dependencies(distribution: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
            for needed in original(distribution, *args, **kwargs):
                name = _canonical(needed.name)
                if self.active and name in RENAMED:
                    yield _parse(RENAMED[name]).req
                elif not (self.active and self._meets_dependency(distribution.canonical_name, name, needed)):
                    yield needed

        return iter_dependencies

    def wrap_check(self, original: Callable[..., None]) -> Callable[..., None]:
        """pip reads every extra to check a package's metadata. Nobody has asked for what those need."""

        def check(*args: Any) -> None:
            active, self.active = self.active, False
            try:
                original(*args)
            finally:
                self.active = active

        return check

    def _meets_dependency(self, dependent: str, name: str, needed: Any) -> bool:
        if name not in self.kept:
            return name == LOGGER
        if needed.specifier.contains(self.kept[name], prereleases=True):
            return True
        # A package that needs a newer framework would not work: pip should look for an older release.
        floors = [clause for clause in needed.specifier if clause.operator in (">=", ">")]
        if not all(clause.contains(self.framework.kept[name]) for clause in floors):
            return False
        if dependent not in self.kept:
            self._warn_kept(f"{dependent} asks for {name}{needed.specifier}", name, self.kept[name])
        return True

    def _warn_kept(self, request: str, name: str, version: str) -> None:
        self.warn(
            f"{request}, but the image's {name} {version} stays, as the SDK needs it. {HOW_TO_SWITCH_OFF}"
        )

    def _drop_framework_index(self, finder: Any) -> None:
        """Nothing more is needed from it, and where it is out of reach pip retries it for every package."""
        if "torch" not in self.kept:
            return
        scope = finder.search_scope
        had_index = bool(scope.index_urls)
        for urls in (scope.find_links, scope.index_urls):
            urls[:] = [url for url in urls if urlsplit(url).hostname != FRAMEWORK_INDEX]
        if had_index and not scope.index_urls:
            scope.index_urls.append(_configured_index())

    def _filter(self, requests: list[Any]) -> list[Any]:
        bounds = {**self.framework.constraints, **self.framework.limits}
        floors = self.framework.floors
        result = []
        for request in requests:
            name = _name(request)
            if not request.match_markers():
                result.append(request)
            elif name in self.kept:
                if (
                    request.link
                    and name == self.framework.wheel
                    and request.link.filename.endswith("-any.whl")
                ):
                    result.append(request)  # the SDK's own wheel
                elif request.link or not request.specifier.contains(self.kept[name], prereleases=True):
                    wanted = request.link.filename if request.link else f"{name}{request.specifier}"
                    self._warn_kept(f"You asked for {wanted}", name, self.kept[name])
                elif not request.constraint:
                    print(f"Requirement already satisfied: {name} ({self.kept[name]}, from the image)")
            elif name == LOGGER:
                print(f"Requirement already satisfied: {name} (a stand-in for its usage logger)")
            elif name == EXAMPLES_UTILS and request.link and request.link.is_vcs:
                self.warn(
                    f"{name} is met by a stand-in that has only load_lib and the usage logger. "
                    f"{HOW_TO_SWITCH_OFF}"
                )
            elif name in RENAMED:
                print(f"Installing {RENAMED[name]} for {name}")
                result.append(_parse(RENAMED[name], constraint=request.constraint))
            elif name in self.framework.limits and _beyond(request.specifier, bounds[name]):
                self._warn_kept(
                    f"You asked for {name}{request.specifier}", name, _installed(name) or bounds[name]
                )
            elif name in floors and _below(request.specifier, floors[name].oldest):
                instead = f"{name}=={floors[name].instead}"
                self.warn(
                    f"You asked for {name}{request.specifier}, which is too old for the image's framework, "
                    f"and get {instead}. {HOW_TO_SWITCH_OFF}"
                )
                result.append(_parse(instead, constraint=request.constraint))
            else:
                if name in bounds and (request.link or _beyond(request.specifier, bounds[name])):
                    del bounds[name]
                result.append(request)
        bounds.update(
            {
                name: f"=={version}"
                for name, version in self.kept.items()
                if name not in self.framework.provided
            }
        )
        constraints = [f"{name}{bound}" for name, bound in bounds.items()]
        constraints += [f"{name}>={floor.oldest}" for name, floor in floors.items()]
        return [*result, *(_parse(line, constraint=True) for line in constraints)]


def _configured_index() -> str:
    """The index that pip would use if it were not told another."""
    command = importlib.import_module("pip._internal.commands").create_command("install")
    configured = command.parser.get_default_values().index_url
    if urlsplit(configured).hostname != FRAMEWORK_INDEX:
        return configured
    return importlib.import_module("pip._internal.models.index").PyPI.simple_url
