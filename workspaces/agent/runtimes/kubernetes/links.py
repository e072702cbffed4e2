"""The server to which an agent's pods connect. None of them listens for the agent."""

import hmac
import json
import logging
import secrets
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from weakref import WeakSet

from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import Server, ServerConnection, serve

from workspaces.agent.channel import certificates
from workspaces.agent.config import HostConfig
from workspaces.filesystem import write_atomically

PING_SECONDS = 10
SILENCE_SECONDS = 30  # after a ping
MAX_MESSAGE_BYTES = 4 * 2**20
WAIT_SECONDS = 120  # for which a new pod tries to reach its agent

Handler = Callable[[ServerConnection], None]
Finder = Callable[[str], Handler | None]

_quiet = logging.getLogger(f"{__name__}.websockets")
_quiet.setLevel(logging.CRITICAL)  # it would log each connection, and each pod that goes away


class LinkServer:
    """Serves WebSockets at /KIND/NAME, each with a key of its own. Keys and certificate outlast the agent."""

    def __init__(self, config: HostConfig) -> None:
        assert config.kubernetes
        self._address, self._port = config.host_address, config.kubernetes.link_port
        self._folder = config.host_dir
        self._finders: dict[str, Finder] = {}
        self._server: Server | None = None
        self._connections: WeakSet[ServerConnection] = WeakSet()
        self._secret = b""
        self._lock = threading.Lock()

    def route(self, kind: str, finder: Finder) -> None:
        """Have `finder` give the handler for a name, or None if it expects no such pod."""
        self._finders[kind] = finder

    def listen(self) -> None:
        """Begin to serve, unless that is under way."""
        with self._lock:
            if self._server is None:
                self._secret, context = self._credentials()
                self._server = serve(
                    self._handle,
                    "0.0.0.0",
                    self._port,
                    ssl=context,
                    process_request=self._admit,
                    compression=None,
                    ping_interval=PING_SECONDS,
                    ping_timeout=SILENCE_SECONDS,
                    close_timeout=1,
                    max_size=MAX_MESSAGE_BYTES,
                    logger=_quiet,
                )
                threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        """Stop serving, and end every connection."""
        with self._lock:
            if self._server:
                self._server.shutdown()
            self._server = None
        for connection in list(self._connections):
            connection.close()

    def invitation(self, kind: str, name: str) -> str:
        """Give, as JSON, all that a pod needs in order to connect."""
        self.listen()
        path = f"/{kind}/{name}"
        return json.dumps(
            {
                "url": f"wss://{self._address}:{self._port}{path}",
                "certificate": (self._folder / "link.crt").read_text(),
                "key": self._key(path),
                "wait_seconds": WAIT_SECONDS,
            }
        )

    def _credentials(self) -> tuple[bytes, ssl.SSLContext]:
        certificate_file, key_file, secret_file = (
            self._folder / f"link.{each}" for each in ("crt", "key", "secret")
        )
        if not secret_file.exists():
            certificate, key = certificates.self_signed("podbay-agent")
            write_atomically(certificate_file, certificate)
            write_atomically(key_file, key, 0o600)
            write_atomically(secret_file, secrets.token_hex(32), 0o600)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.num_tickets = 0  # no connection is resumed
        context.load_cert_chain(certificate_file, key_file)
        return secret_file.read_bytes(), context

    def _key(self, path: str) -> str:
        return hmac.new(self._secret, path.encode(errors="replace"), "sha256").hexdigest()

    def _handler_for(self, path: str) -> Handler | None:
        _, kind, name = path.split("/", 2)
        return self._finders[kind](name)

    def _admit(self, connection: ServerConnection, request: Request) -> Response | None:
        given = "".join(request.headers.get_all("Authorization")).removeprefix("Bearer ")
        if not hmac.compare_digest(given.encode(errors="replace"), self._key(request.path).encode()):
            return connection.respond(HTTPStatus.FORBIDDEN, "")
        return None if self._handler_for(request.path) else connection.respond(HTTPStatus.GONE, "")

    def _handle(self, connection: ServerConnection) -> None:
        assert connection.request
        self._connections.add(connection)
        if handler := self._handler_for(connection.request.path):
            with suppress(ConnectionClosed):
                handler(connection)
