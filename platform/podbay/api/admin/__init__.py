"""The routes under /api/v1/admin."""

from ninja import Router

from podbay.api.admin import hosts
from podbay.api.auth import AdminToken

router = Router(auth=AdminToken())
router.add_router("", hosts.router)
