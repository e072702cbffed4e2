"""Machine types, images and templates, as the API gives and takes them."""

from pydantic import Field, StrictBool, StrictFloat, StrictInt

from podbay.api.schemas.base import Answer, Body


class MachineTypeOut(Answer):
    name: str
    ipus: int
    cores: float
    memory_bytes: int
    time_limit_seconds: int
    enabled: bool


class OfferedMachineType(MachineTypeOut):
    usable_cores: float = Field(description="Less than `cores` if no host really has as many.")
    usable_memory_bytes: int = Field(description="Less than `memory_bytes` if no host can spare as much.")


class ImageOut(Answer):
    name: str
    description: str
    enabled: bool


class TemplateOut(Answer):
    slug: str
    title: str
    summary: str
    repository: str
    ref: str
    image: str
    machine_type: str


class MachineTypeChange(Body):
    ipus: StrictInt | None = None
    cores: StrictFloat | None = None
    memory_bytes: StrictInt | None = None
    time_limit_seconds: StrictInt | None = None
    enabled: StrictBool | None = None


class NewMachineType(MachineTypeChange):
    name: str
    ipus: StrictInt
    cores: StrictFloat
    memory_bytes: StrictInt
    time_limit_seconds: StrictInt


class ImageChange(Body):
    description: str | None = None
    enabled: StrictBool | None = None


class NewGalleryEntry(Body):
    title: str
    repository: str
    summary: str | None = None
    ref: str | None = None
    image: str | None = None
    machine_type: str | None = None
