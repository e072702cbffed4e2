"""Administrators' routes for machine types, images and the gallery."""

from django.db.models import QuerySet
from ninja import Router, Status
from ninja.pagination import paginate

from podbay.api import idempotency
from podbay.api.auth import Request
from podbay.api.conventions import Pages, find_by
from podbay.api.schemas.catalog import (
    ImageChange,
    ImageOut,
    MachineTypeChange,
    MachineTypeOut,
    NewGalleryEntry,
    NewMachineType,
    TemplateOut,
)
from workspaces.catalog import actions as catalog
from workspaces.catalog import gallery
from workspaces.models import GalleryEntry, Image, MachineType

router = Router(tags=["Administration: catalogue"])


@router.get("/machine-types", response=list[MachineTypeOut])
@paginate(Pages)
def list_all_machine_types(request: Request) -> QuerySet[MachineType]:
    return MachineType.objects.all()


@router.post("/machine-types", response={201: MachineTypeOut}, openapi_extra=idempotency.DOCUMENTED)
def create_machine_type(request: Request, body: NewMachineType) -> Status[MachineType]:
    name = idempotency.once(request, lambda: catalog.create_machine_type(**body.given(), actor=request.auth))
    return Status(201, get_machine_type(request, name))


@router.get("/machine-types/{name}", response=MachineTypeOut)
def get_machine_type(request: Request, name: str) -> MachineType:
    return find_by(MachineType.objects.all(), "machine type", name__iexact=name)


@router.patch("/machine-types/{name}", response=MachineTypeOut)
def change_machine_type(request: Request, name: str, body: MachineTypeChange) -> MachineType:
    """Change a machine type, for later starts."""
    machine_type = get_machine_type(request, name)
    catalog.change_machine_type(machine_type, actor=request.auth, **body.given())
    return machine_type


@router.get("/images", response=list[ImageOut])
@paginate(Pages)
def list_all_images(request: Request) -> QuerySet[Image]:
    return Image.objects.listed()


@router.get("/images/{name}", response=ImageOut)
def get_image(request: Request, name: str) -> Image:
    return find_by(Image.objects.listed(), "image", name=name)


@router.patch("/images/{name}", response=ImageOut)
def change_image(request: Request, name: str, body: ImageChange) -> Image:
    """Change an image, for later starts."""
    image = get_image(request, name)
    catalog.change_image(image, actor=request.auth, **body.given())
    return image


@router.get("/gallery", response=list[TemplateOut])
@paginate(Pages)
def list_gallery(request: Request) -> QuerySet[GalleryEntry]:
    """List the repositories that were added to the templates."""
    return GalleryEntry.objects.all()


@router.post("/gallery", response={201: TemplateOut}, openapi_extra=idempotency.DOCUMENTED)
def add_to_gallery(request: Request, body: NewGalleryEntry) -> Status[GalleryEntry]:
    slug = idempotency.once(request, lambda: gallery.add(**body.given(), actor=request.auth))
    return Status(201, find_by(GalleryEntry.objects.all(), "gallery entry", slug=slug))


@router.delete("/gallery/{slug}", response={204: None})
def remove_from_gallery(request: Request, slug: str) -> Status[None]:
    gallery.remove(find_by(GalleryEntry.objects.all(), "gallery entry", slug=slug), actor=request.auth)
    return Status(204, None)
