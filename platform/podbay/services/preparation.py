"""How far `podbay up` is with its builds. It is kept in a file, for the terminal and the console to show."""

from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from podbay.settings.config import config


class Build(BaseModel):
    title: str
    doing: str = ""
    done: int = 0
    total: int | None = None


BUILDS = TypeAdapter(list[Build])


def builds() -> list[Build]:
    """List the builds that the first session waits for."""
    try:
        return BUILDS.validate_json(file().read_bytes())
    except FileNotFoundError:
        return []


def clear() -> None:
    file().unlink(missing_ok=True)


def file() -> Path:
    return config().control_dir / "preparation.json"
