"""Image names: Podbay's own, Graphcore's for them, and those of a registry."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from workspaces.errors import Invalid
from workspaces.recipes.text import read_line

MAX_NAME_LENGTH = 230
DEFAULT_REGISTRY = "docker.io"
TENSORFLOW_1 = "graphcore/tensorflow:1"

_STAND_INS = {"pytorch": "pytorch", "tensorflow": "tensorflow"} | dict.fromkeys(
    ("poplar", "popart", "tools"), "poplar"
)
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    r"(?:(?P<registry>localhost(?::\d{1,5})?|[a-z0-9-]+(?:(?:\.[a-z0-9-]+)+(?::\d{1,5})?|:\d{1,5}))/)?"
    rf"(?P<path>{_PART}(?:/{_PART})*)(?P<version>(?::\w[\w.-]{{0,127}})?(?:@sha256:[0-9a-f]{{64}})?)",
    re.ASCII,
)


@dataclass(frozen=True)
class ImageName:
    """An image's name in the form in which it is stored."""

    name: str  # one of Podbay's own, or else in full: registry, path, and tag or digest
    alias: str = ""  # Graphcore's name, if that is what was given

    @property
    def is_custom(self) -> bool:
        """Whether it comes from a registry."""
        return "/" in self.name


def read_image(text: str, own: list[str]) -> ImageName:
    """Read an image's name, or raise `Invalid`. `own` lists Podbay's own images."""
    text = read_line(text, field="image", limit=MAX_NAME_LENGTH).removeprefix("docker pull ")
    if text in own:
        return ImageName(text)
    if not (found := _REFERENCE.fullmatch(text)):
        raise Invalid(
            "unknown_image",
            "That is not the name of an image.",
            f"Choose one of: {', '.join(own)}; or write a registry's name, as in python:3.12-slim.",
            field="image",
        )
    registry, path = found["registry"] or DEFAULT_REGISTRY, found["path"]
    if registry == DEFAULT_REGISTRY:
        owner, _, rest = path.partition("/")
        if owner == "graphcore" and (stand_in := _STAND_INS.get(rest.partition("-")[0])):
            return ImageName(stand_in, alias=text)
        path = path if rest else f"library/{path}"
    return ImageName(f"{registry}/{path}{found['version'] or ':latest'}")


def name_in_recipes(name: str, alias: str) -> str:
    """Give the name that asks for this image again. Of Graphcore's names, only TensorFlow 1's is kept."""
    return TENSORFLOW_1 if name == "tensorflow" and re.search(r"^[^@]*:1(?!\d)", alias) else name


def image_variables(name: str, alias: str) -> dict[str, str]:
    """Give the variables that make one of Podbay's images behave as the Graphcore image asked for."""
    return {"IPUSIM_TENSORFLOW_VERSION": "1"} if name_in_recipes(name, alias) == TENSORFLOW_1 else {}


def is_allowed(name: str, patterns: str) -> bool:
    """Say whether one of the operator's patterns matches an image.

    A pattern may name a tag, or leave it out for all tags.
    """
    untagged = re.sub(r"(:[^/@]+)?(@.*)?$", "", name)
    return any(
        fnmatchcase(name, pattern) or fnmatchcase(untagged, pattern)
        for pattern in patterns.replace(",", " ").split()
    )


def stand_in_note(alias: str, name: str) -> str:
    """Tell a user that one of Podbay's images stands in for Graphcore's."""
    first_version = name_in_recipes(name, alias) == TENSORFLOW_1
    behaviour = "TensorFlow 1's API on TensorFlow 2" if first_version else "SDK 3.3's behaviour"
    return f"The IPUs here are simulated, so {alias} means Podbay's own {name} image, with {behaviour}."
