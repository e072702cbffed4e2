"""A receipt spares the next start a step that has worked."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from podbay_toolkit.drafts import replace_content


def digest_of(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


class Receipt:
    """Holds only for the very `facts` that the step was done with."""

    def __init__(self, file: Path, facts: object) -> None:
        self._file, self._digest = file, digest_of(facts)

    def read(self) -> dict[str, Any] | None:
        """Give what the step noted, or None if it is still to be done."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            if (recorded := json.loads(self._file.read_text()))["digest"] == self._digest:
                return dict(recorded)
        return None

    def write(self, **notes: object) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        replace_content(self._file, json.dumps({"digest": self._digest, **notes}).encode())

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)
