"""The routes under /api/v1/admin."""

from ninja import Router

from podbay.api.admin import catalog, hosts, quotas, reports, reservations, sessions, storage, users
from podbay.api.auth import AdminToken

router = Router(auth=AdminToken())
for _module in (hosts, reservations, sessions, users, quotas, storage, catalog, reports):
    router.add_router("", _module.router)
