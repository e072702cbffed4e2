from django.db.models import QuerySet
from ninja import Field, Router, Schema
from ninja.pagination import paginate

from podbay.api.auth import Request
from podbay.api.conventions import Pages
from workspaces.models import Host

router = Router(tags=["Administration"])


class HostOut(Schema):
    name: str
    state: str
    ipus_total: int = Field(alias="ipus")
    ipus_free: int
    simulated: bool


@router.get("/hosts", response=list[HostOut])
@paginate(Pages)
def list_hosts(request: Request) -> QuerySet[Host]:
    return Host.objects.in_fleet().with_ipus_held()
