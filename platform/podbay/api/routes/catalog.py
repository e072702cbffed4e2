"""Routes for what can be chosen: machine types, images and templates."""

from django.db.models import QuerySet
from ninja import Router
from ninja.pagination import paginate

from podbay.api.auth import Request
from podbay.api.conventions import Pages
from podbay.api.schemas.catalog import ImageOut, OfferedMachineType, TemplateOut
from workspaces.catalog import gallery
from workspaces.models import Image, MachineType
from workspaces.recipes.templates import Template

router = Router(tags=["Catalogue"])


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
