"""The API, as the commands use it."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import quote, urlsplit
from uuid import UUID

import httpx
from httpx_sse import EventSource
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from podbay.api.schemas.base import MAX_PAGE, Answer, Body, Page, Problem
from podbay.api.schemas.sessions import LogText, SessionOut
from podbay.services.private_files import write_private
from workspaces import plaintext
from workspaces.errors import Refusal

A = TypeVar("A", bound=Answer)
TIMEOUT_SECONDS = 70
DEFAULT_URL = "http://127.0.0.1:8000"


def login_file() -> Path:
    """Locate the file in which `podbay login` saves the address and the token."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "podbay" / "login.json"


def _saved_login() -> dict[str, str]:
    try:
        return json.loads(login_file().read_text())
    except (OSError, ValueError):
        return {}


class Client:
    """Calls one server's API with one token, and raises `Refusal` for any error."""

    def __init__(self, url: str, token: str, *, logged_in: bool = False) -> None:
        """Check the token and the address. `logged_in` means that `podbay login` accepted the address."""
        self.url, self.token = url.strip().rstrip("/"), token.strip()
        if not self.token.isascii() or not self.token.isprintable() or not self.token:
            raise Refusal("invalid_token", "That is not a token.", "Copy it again; it starts with pbt_.")
        if not logged_in:
            _refuse_plaintext(self.url)
        self.base_path = "/api/v1"
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=TIMEOUT_SECONDS,
            trust_env=may_use_proxy(self.url),
        )

    @classmethod
    def signed_in(cls) -> "Client":
        """Make the client for `PODBAY_URL` and `PODBAY_TOKEN`, or else for what `podbay login` saved."""
        saved = _saved_login()
        url = os.environ.get("PODBAY_URL") or saved.get("url", DEFAULT_URL)
        # A saved token goes only to the server that it came from.
        logged_in = url.rstrip("/") == saved.get("url")
        token = os.environ.get("PODBAY_TOKEN") or (saved.get("token") if logged_in else "")
        if not token:
            raise Refusal(
                "not_signed_in",
                f"You are not signed in to {url}.",
                "Run podbay login, or set PODBAY_URL and PODBAY_TOKEN.",
            )
        return cls(url, token, logged_in=logged_in)

    def remember(self, file: Path | None = None) -> None:
        """Save the address and the token for later commands."""
        write_private(file or login_file(), json.dumps({"url": self.url, "token": self.token}))

    def is_remembered(self) -> bool:
        """Say whether this is the login that `podbay login` saved."""
        return _saved_login() == {"url": self.url, "token": self.token}

    def get(self, path: str, schema: type[A], **query: object) -> A:
        return self.call("GET", path, schema, None, **query)

    def post(self, path: str, schema: type[A], body: Body | None = None) -> A:
        return self.call("POST", path, schema, body)

    def delete(self, path: str, **query: object) -> None:
        with self._request("DELETE", path, query) as response:
            response.read()

    def call(self, method: str, path: str, schema: type[A], body: Body | None = None, **query: object) -> A:
        """Send a request, and read its answer as `schema`."""
        with self._request(
            method, path, query, json=to_jsonable_python(body.given()) if body else None
        ) as response:
            return self._parse(schema, response.read())

    def post_file(self, path: str, schema: type[A], content: bytes, content_type: str, **query: object) -> A:
        headers = {"Content-Type": content_type}
        with self._request("POST", path, query, content=content, headers=headers) as response:
            return self._parse(schema, response.read())

    def stream_text(self, path: str, **query: object) -> Iterator[str]:
        """Yield an answer's text as it arrives, however long the server is silent."""
        timeout = httpx.Timeout(TIMEOUT_SECONDS, read=None)
        with self._request("GET", path, query, timeout=timeout) as response:
            yield from response.iter_text()

    def get_text(self, path: str, **query: object) -> str:
        with self._request("GET", path, query) as response:
            return "".join(response.iter_text())

    def download(self, path: str, file: IO[bytes]) -> None:
        """Write an archive to `file`."""
        with self.fetch(path) as response:
            file.writelines(response.iter_bytes())

    @contextmanager
    def fetch(self, path: str) -> Iterator[httpx.Response]:
        """Open an answer that comes from a host, asking again for as long as that is sending it."""
        while True:
            with self._request("GET", path, {}) as response:
                if response.status_code != httpx.codes.ACCEPTED:
                    yield response
                    return
            time.sleep(1)

    def list_page(self, path: str, schema: type[A], **query: object) -> Page[A]:
        """Fetch one page of a list."""
        return self.get(path, Page[schema], **query)  # type: ignore[valid-type]

    def list_all(self, path: str, schema: type[A], **query: object) -> Page[A]:
        """Fetch every page of a list, and join them."""
        items: list[A] = []
        while True:
            page = self.list_page(path, schema, limit=MAX_PAGE, offset=len(items), **query)
            items += page.items
            if len(items) >= page.count or not page.items:
                return page_of(items)

    def follow(self, session_id: UUID) -> Iterator[SessionOut | LogText]:
        """Yield a session whenever it changes, and each new part of its log, until it has ended."""
        with self._request("GET", f"/sessions/{session_id}/events", {}) as response:
            for event in EventSource(response).iter_sse():
                if event.event == "session":
                    yield self._parse(SessionOut, event.data)
                elif event.event == "log":
                    yield self._parse(LogText, event.data)

    @contextmanager
    def _request(
        self, method: str, path: str, query: dict[str, Any], **options: Any
    ) -> Iterator[httpx.Response]:
        url = f"{self.url}{self.base_path}{path}"
        parameters = {name: value for name, value in query.items() if value is not None}
        try:
            with self._http.stream(method, url, params=parameters, **options) as response:
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except UnicodeEncodeError:
            raise Refusal(
                "invalid_text", "An argument is not valid UTF-8.", "Check your terminal's encoding."
            ) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Refusal(
                "unreachable",
                f"Podbay cannot be reached at {self.url}: {error}.",
                "Check the address, and that it is running.",
            ) from None

    def _parse(self, schema: type[A], content: str | bytes) -> A:
        """Read an answer. Fields that a later server has added are kept, for `--json` to print."""
        try:
            return schema.model_validate_json(content, extra="allow")
        except ValidationError:
            raise Refusal(
                "unexpected_answer",
                f"{self.url} did not answer as this version of Podbay does.",
                "Check that it is the console's address, and that the server is no older than this client.",
            ) from None

    def _refusal(self, response: httpx.Response) -> Refusal:
        try:
            problem = Problem.model_validate_json(response.read())
        except ValidationError:
            return Refusal(
                "unexpected_answer",
                f"{self.url} answered {response.status_code}, and not as Podbay does.",
                "Check that it is the console's address.",
            )
        return Refusal(problem.code, problem.detail, problem.remedy)


def may_use_proxy(url: str) -> bool:
    """Say whether a request may use the environment's proxy, which would see a plain request's token."""
    return url.lower().startswith("https:")


def _refuse_plaintext(url: str) -> None:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise Refusal("invalid_url", f"{url} is not an address.", "Give the console's.") from None
    if parts.scheme == "http" and parts.hostname and not plaintext.is_allowed(parts.hostname):
        raise Refusal(
            "plaintext",
            "That address is plain HTTP, so your token would cross the network unencrypted.",
            plaintext.remedy(parts.hostname, "Use the https:// address") + ".",
        )


def page_of(items: list[A]) -> Page[A]:
    """Wrap a whole list as the API does."""
    return Page(items=items, count=len(items))


def path_segment(name: str) -> str:
    """Quote a name as one part of a path. Dots are quoted too, or `..` would lead to another route."""
    return quote(name, safe="").replace(".", "%2E") or "%20"
