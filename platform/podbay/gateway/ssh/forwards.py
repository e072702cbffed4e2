"""One forward of the jump host: an SSH channel, joined to a session's WebSocket for SSH."""

import asyncio
from contextlib import suppress

import aiohttp
import asyncssh
from aiohttp import web
from asyncssh.stream import SSHTCPStreamSession

from podbay.accounts.models import SshKey
from podbay.gateway.admission import Caller, Grant
from podbay.gateway.relay import Unreachable, locate
from podbay.gateway.resources import ADMISSION, CLIENT, CONNECTIONS
from podbay.gateway.ssh import logins
from podbay.gateway.ssh.flow_control import PacedConnection
from podbay.web import fair_shares, problems
from podbay.web.database import query
from workspaces.errors import Refusal
from workspaces.sessions.ssh import NotReady

BLOCK_BYTES = 2**18
ASK_AGAIN_SECONDS = 0.25

Reader = asyncssh.SSHReader[bytes]
Writer = asyncssh.SSHWriter[bytes]


class Forward:
    """`task` lasts as long as the forward. `opened` gives asyncssh the channel's session, or its refusal."""

    def __init__(self, app: web.Application, connection: PacedConnection, key: SshKey, host: str) -> None:
        self._app, self._connection, self._key, self._host = app, connection, key, host
        loop = asyncio.get_running_loop()
        self.opened: asyncio.Future[SSHTCPStreamSession[bytes]] = loop.create_future()
        self._streams: asyncio.Future[tuple[Reader, Writer]] = loop.create_future()
        self.task = loop.create_task(self._run())

    async def _run(self) -> None:
        try:
            with self._app[CONNECTIONS].counted(f"account {self._key.user_id}"):
                caller = Caller(await self._wait_for_sandbox(), ssh_key=self._key.id)
                grant = await self._app[ADMISSION].admit(caller)
                await query(logins.note_login, grant, self._key)
                with self._app[ADMISSION].watched(caller):
                    async with await self._connect(grant) as socket:
                        self.opened.set_result(SSHTCPStreamSession(self._take_streams))
                        await _copy_both_ways(socket, *await self._streams, self._connection)
        except Exception as error:
            refusal = error if isinstance(error, Refusal) else problems.for_fault(error)
            if not self.opened.done():
                self.opened.set_exception(channel_refusal(str(refusal)))
        finally:
            self.opened.cancel()

    def _take_streams(self, reader: Reader, writer: Writer) -> None:
        if not self._streams.done():
            self._streams.set_result((reader, writer))

    async def _wait_for_sandbox(self) -> str:
        """Wait through a start, but not through the queue: only a refusal can tell the person their place."""
        share = fair_shares.share_of(f"account {self._key.user_id}")
        while True:
            async with share.polling:  # one at a time, however many forwards a person has waiting
                try:
                    return await query(logins.find_sandbox_by_key, self._key.id, self._host)
                except NotReady as wait:
                    if wait.is_waiting:
                        raise Refusal(
                            wait.code, wait.detail, "It keeps its place. Connect again then."
                        ) from None
                await asyncio.sleep(ASK_AGAIN_SECONDS)

    async def _connect(self, grant: Grant) -> aiohttp.ClientWebSocketResponse:
        endpoint = logins.endpoint_of(grant)
        url, tls = locate(grant.jupyter, endpoint.target)
        try:
            return await self._app[CLIENT].ws_connect(url, headers=endpoint.headers, ssl=tls or True)
        except aiohttp.WSServerHandshakeError as error:
            raise logins.sandbox_refusal(error.status) from None
        except (aiohttp.ClientError, OSError):
            raise Unreachable from None


def channel_refusal(reason: str) -> asyncssh.ChannelOpenError:
    """Make the error whose reason ssh prints."""
    return asyncssh.ChannelOpenError(asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED, reason)


async def _copy_both_ways(
    socket: aiohttp.ClientWebSocketResponse, reader: Reader, writer: Writer, connection: PacedConnection
) -> None:
    async def inward() -> None:
        with suppress(OSError, asyncssh.Error):
            while block := await reader.read(BLOCK_BYTES):
                await socket.send_bytes(block)
        await socket.close()

    sending = asyncio.create_task(inward())
    try:
        with suppress(OSError, asyncssh.Error):
            async for message in socket:
                if message.type is aiohttp.WSMsgType.BINARY:
                    writer.write(message.data)
                    await writer.drain()
                    await connection.has_room.wait()
    finally:
        sending.cancel()
        writer.close()
