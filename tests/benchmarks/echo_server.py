"""What stands behind both proxies. Usage: python -m tests.benchmarks.echo_server PORT"""

import sys

from aiohttp import web

DOWNLOAD_BYTES = 100 * 10**6
PIECE = bytes(10**6)


async def small(request):
    return web.Response(body=b"x" * 200, headers={"Cache-Control": "no-store"})


async def download(request):
    response = web.StreamResponse(headers={"Content-Length": str(DOWNLOAD_BYTES)})
    await response.prepare(request)
    for _ in range(DOWNLOAD_BYTES // len(PIECE)):
        await response.write(PIECE)
    return response


async def echo(request):
    socket = web.WebSocketResponse(compress=False)
    await socket.prepare(request)
    async for message in socket:
        await socket.send_bytes(message.data)
    return socket


if __name__ == "__main__":
    app = web.Application()
    app.add_routes(web.get(f"/s/{{sandbox}}/{each.__name__}", each) for each in (small, download, echo))
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None, access_log=None, backlog=1024)
