"""A Git credential helper that answers from the project's secrets, so that no token is in any Git setting."""

import json
import os
import sys
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit


def best(credentials: list[dict[str, str]], asked: dict[str, str]) -> dict[str, str] | None:
    """Pick the credential stored for the longest start of the address, or else any for its server.

    A submodule may need one that was stored for its parent.
    """

    def parts(path: str) -> list[str]:
        return [part.removesuffix(".git") for part in path.lower().split("/") if part]

    def closeness(credential: dict[str, str]) -> tuple[bool, int]:
        own = parts(unquote(urlsplit(credential["url"]).path))
        shared = sum(takewhile(bool, map(str.__eq__, own, parts(asked.get("path", "")))))
        return shared == len(own), shared

    server = asked.get("protocol"), asked.get("host", "").lower()
    return max(
        (each for each in credentials if urlsplit(each["url"])[:2] == server), key=closeness, default=None
    )


if __name__ == "__main__" and sys.argv[1:] == ["get"] and (settings := os.environ.get("PODBAY_GIT_SETTINGS")):
    request = dict(line.rstrip("\n").partition("=")[::2] for line in sys.stdin)
    if found := best(json.loads(Path(settings, "credentials.json").read_text()), request):
        print(f"username={found['username']}\npassword={found['token']}")
