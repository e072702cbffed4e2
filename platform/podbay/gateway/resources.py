"""What the gateway's handlers share, for as long as it runs."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import ClientSession, web

from podbay.gateway.admission import Admission
from podbay.gateway.relay import new_client
from podbay.web.connections import ConnectionLimit

ADMISSION = web.AppKey("admission", Admission)
CONNECTIONS = web.AppKey("connections", ConnectionLimit)
CLIENT = web.AppKey("client", ClientSession)
# A sandbox hands an app the whole connection, so a second request on it would not reach Jupyter.
APPS_CLIENT = web.AppKey("apps_client", ClientSession)


async def hold(app: web.Application) -> AsyncIterator[None]:
    """Make them, and close them when the application ends."""
    app[ADMISSION] = Admission()
    app[CONNECTIONS] = ConnectionLimit(files_each=2)  # one to the caller, and one to the sandbox
    watch = asyncio.create_task(app[ADMISSION].keep_watch())
    async with (
        new_client(reuses_connections=True) as app[CLIENT],
        new_client(reuses_connections=False) as app[APPS_CLIENT],
    ):
        yield
    watch.cancel()
