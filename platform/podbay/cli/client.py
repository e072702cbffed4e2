"""The API, as the commands use it."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, urlsplit
from uuid import UUID

import httpx

from podbay.services.private_files import write_private
from workspaces import plaintext
from workspaces.errors import Conflict, Refusal

Json = dict[str, Any]
DEFAULT_URL = "http://127.0.0.1:8000"


def login_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "podbay" / "login.json"


class Client:
    def __init__(self, url: str, token: str, *, logged_in: bool = False) -> None:
        """`logged_in` says that `podbay login` has accepted this address."""
        self.url, self.token = url.strip().rstrip("/"), token.strip()
        if not self.token.isascii() or not self.token.isprintable() or not self.token:
            raise Refusal("invalid_token", "That is not a token.", "Copy it again; it starts with pbt_.")
        if not logged_in:
            _refuse_plaintext(self.url)
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=70,
            trust_env=may_use_proxy(self.url),
        )

    @classmethod
    def signed_in(cls) -> "Client":
        try:
            saved = json.loads(login_file().read_text())
        except (OSError, ValueError):
            saved = {}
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

    def remember(self) -> None:
        write_private(login_file(), json.dumps({"url": self.url, "token": self.token}))

    def call(self, method: str, path: str, body: Json | None = None, **query: object) -> Any:
        """The JSON answer, or the text if it is not JSON."""
        with self._request(method, path, json=body, params=given(**query)) as response:
            response.read()
        is_json = response.content and "json" in response.headers.get("Content-Type", "")
        return response.json() if is_json else response.text

    def send_yaml(self, path: str, text: str, **query: object) -> Json:
        headers = {"Content-Type": "application/yaml"}
        with self._request(
            "POST", path, content=text.encode(), headers=headers, params=given(**query)
        ) as response:
            return json.loads(response.read())

    def stream_text(self, path: str, **query: object) -> Iterator[str]:
        """However long it is silent."""
        with self._request(
            "GET", path, params=given(**query), timeout=httpx.Timeout(70, read=None)
        ) as response:
            yield from response.iter_text()

    def download(self, path: str, file: IO[bytes]) -> None:
        while True:
            with self._request("GET", path) as response:
                if response.status_code != httpx.codes.ACCEPTED:  # or else it is still being packed
                    file.writelines(response.iter_bytes())
                    return
            time.sleep(1)

    def list_all(self, path: str, **query: Any) -> Json:
        items: list[Json] = []
        while True:
            page = self.call("GET", path, limit=500, offset=len(items), **query)
            items += page["items"]
            if len(items) >= page["count"] or not page["items"]:
                return {"items": items, "count": len(items)}

    def events(self, session_id: str) -> Iterator[tuple[str, Json]]:
        with self._request("GET", f"/sessions/{session_id}/events") as response:
            name = ""
            for line in response.iter_lines():
                if line.startswith("event: "):
                    name = line.removeprefix("event: ")
                elif line.startswith("data: "):
                    yield name, json.loads(line.removeprefix("data: "))

    def workspace(self, name_or_id: str) -> Json:
        return self.find("workspace", name_or_id, "podbay list")

    def find(self, what: str, name_or_id: str, listed_by: str) -> Json:
        """The workspace, project or job that has this name or id."""
        if named := self.named(f"/{what}s", what, name_or_id):
            return named
        try:
            return self.call("GET", f"/{what}s/{UUID(name_or_id)}")
        except ValueError:
            raise Refusal(
                "not_found", f"You have no {what} called {name_or_id}.", f"See {listed_by}."
            ) from None

    def named(self, path: str, what: str, name: str) -> Json | None:
        named = self.call("GET", path, name=name)["items"]
        if len(named) > 1:
            ids = ", ".join(each["id"] for each in named)
            raise Conflict(
                "ambiguous_name", f"Several {what}s have that name: {ids}.", "Give the id instead."
            )
        return named[0] if named else None

    @contextmanager
    def _request(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, f"{self.url}/api/v1{path}", **options) as response:
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Refusal(
                "unreachable",
                f"Podbay cannot be reached at {self.url}: {error}.",
                "Check the address, and that it is running.",
            ) from None

    def _refusal(self, response: httpx.Response) -> Refusal:
        try:
            problem = json.loads(response.read())
            return Refusal(problem["code"], problem["detail"], problem["remedy"])
        except (ValueError, KeyError, TypeError):
            return Refusal(
                "unexpected_answer",
                f"{self.url} answered {response.status_code}, and not as Podbay does.",
                "Check that it is the console's address.",
            )


def may_use_proxy(url: str) -> bool:
    """A proxy would see the token of a plain request."""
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


def given(**values: object) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def segment(name: str) -> str:
    """A name as one part of a path. Dots too, or `..` would lead to another route."""
    return quote(name, safe="").replace(".", "%2E") or "%20"
