from django.db.models import QuerySet
from ninja import Field, Router, Schema
from ninja.pagination import paginate

from podbay.api.auth import Request
from podbay.api.conventions import Pages
from workspaces.catalog import gallery
from workspaces.models import Image, MachineType
from workspaces.recipes.templates import Template

router = Router(tags=["Catalogue"])


class MachineTypeOut(Schema):
    name: str
    ipus: int
    cores: float
    memory_bytes: int
    time_limit_seconds: int
    enabled: bool


class OfferedMachineType(MachineTypeOut):
    usable_cores: float = Field(description="Less than `cores` if no host really has as many.")
    usable_memory_bytes: int = Field(description="Less than `memory_bytes` if no host can spare as much.")


class ImageOut(Schema):
    name: str
    description: str
    enabled: bool


class TemplateOut(Schema):
    slug: str
    title: str
    summary: str
    repository: str
    ref: str
    image: str
    machine_type: str


@router.get("/machine-types", response=list[OfferedMachineType])
@paginate(Pages)
def list_machine_types(request: Request) -> QuerySet[MachineType]:
    return MachineType.objects.filter(enabled=True)


@router.get("/images", response=list[ImageOut])
@paginate(Pages)
def list_images(request: Request) -> QuerySet[Image]:
    return Image.objects.offered()


@router.get("/templates", response=list[TemplateOut])
@paginate(Pages)
def list_templates(request: Request) -> list[Template]:
    return list(gallery.offered().values())
