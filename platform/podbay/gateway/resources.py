"""What the gateway's handlers share, for as long as it runs."""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import ClientSession, web

from podbay.gateway import admission
from podbay.gateway.deployments.dispatcher import Dispatcher
from podbay.gateway.grants import Admission
from podbay.gateway.relay import new_client
from podbay.web.connections import ConnectionLimit

ADMISSION = web.AppKey("admission", Admission[admission.Caller, admission.Grant])
DISPATCHER = web.AppKey("dispatcher", Dispatcher)
CONNECTIONS = web.AppKey("connections", ConnectionLimit)
CLIENT = web.AppKey("client", ClientSession)
# A sandbox hands an app the whole connection, so a second request on it would not reach Jupyter.
APPS_CLIENT = web.AppKey("apps_client", ClientSession)


async def hold(app: web.Application) -> AsyncIterator[None]:
    """Make them, and close them when the application ends."""
    app[ADMISSION] = Admission(admission.decide)
    app[CONNECTIONS] = ConnectionLimit(files_each=2)  # one to the caller, and one to the sandbox
    watch = asyncio.create_task(app[ADMISSION].keep_watch())
    async with (
        new_client(keep_alive_seconds=15) as app[CLIENT],
        new_client(keep_alive_seconds=None) as app[APPS_CLIENT],
        Dispatcher(app[CONNECTIONS]) as app[DISPATCHER],
    ):
        yield
    watch.cancel()
