"""What all requests and answers have in common."""

from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, field_validator

MAX_PAGE = 500


class Body(BaseModel):
    """A misspelt field is refused, not ignored. A null counts as left out, unless a field says otherwise."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _refuse_nul(cls, value: object) -> object:
        if isinstance(value, str) and "\0" in value:
            raise ValueError("it holds a NUL character")
        return value

    @classmethod
    def kinds(cls) -> list[type["Body"]]:
        """This class, and every loaded class that derives from it."""
        return [cls, *(kind for subclass in cls.__subclasses__() for kind in subclass.kinds())]

    def given(self) -> dict[str, Any]:
        """The fields that have a value."""
        return self.model_dump(exclude_none=True)


class Answer(BaseModel):
    model_config = ConfigDict(from_attributes=True)


Item = TypeVar("Item", bound=Answer)


class Page(Answer, Generic[Item]):
    """Part of a list. `count` is the length of the whole list."""

    items: list[Item]
    count: int


class Problem(Answer):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    code: str = Field(description="Stable, for programs to match.")
    detail: str = Field(description="What happened.")
    remedy: str = Field(description="What to try.")
    field: str | None = Field(description="The field of the request that is at fault, if one is.")
