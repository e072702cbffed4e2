"""Uvicorn, as Podbay runs it."""

import asyncio
from contextlib import suppress

import uvicorn

TICK_SECONDS = 0.5


class _Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """Renew the Date header and look for a stop. Uvicorn's ten ticks a second burden an idle machine."""
        while not await self.on_tick(0):
            await asyncio.sleep(TICK_SECONDS)


def serve(address: str, port: int) -> None:
    """Serve the web application until a signal comes."""
    config = uvicorn.Config(
        "podbay.web.asgi:application",
        host=address,
        port=port,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # addresses hold sign-in links
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than clients keep theirs, so that it is they who close
        timeout_graceful_shutdown=2,
    )
    with suppress(KeyboardInterrupt):
        _Server(config).run()
