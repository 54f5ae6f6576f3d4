"""A mapping of known keys, and how a mistake in one is told."""

import difflib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from spectrobench.suite.values import BadValue, Location

T = TypeVar("T")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        """An empty section is a section with no keys."""
        known = cls.accepted_keys()
        written: dict[str, str] = {}
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                context = {"key": key, "remedy": nearest(key, cls.model_fields)}
                raise PydanticCustomError("unknown_key", "{remedy}", context)
            if known[key] in written:
                context = {"key": key, "problem": both_names(written[known[key]], key)}
                raise PydanticCustomError("both_names", "{problem}", context)
            written[known[key]] = key
        return {} if data is None else data

    @classmethod
    def accepted_keys(cls) -> dict[str, str]:
        """Return the field that each key stands for. A field may have a second name."""
        choices = {name: getattr(info.validation_alias, "choices", [name]) for name, info in cls.model_fields.items()}
        return {str(key): name for name, keys in choices.items() for key in keys}

    @property
    def given(self) -> dict[str, Any]:
        """The keys that the user wrote, in the schema's order."""
        return {key: value for key, value in self if key in self.model_fields_set}


class UnknownKey(BadValue):
    """Its location ends in the key."""


def both_names(first: str, second: str) -> str:
    return f"{first} and {second} set the same parameter. Remove one."


def nearest(word: object, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(word).lower(), list(known), n=1)
    return f'Did you mean "{close[0]}"?' if close else f"Use one of: {', '.join(known)}."


def read(validate: Callable[[Any], T], data: Any, base: Location = ()) -> T:
    """Raises `BadValue` for the first mistake in the data, which lies at `base`."""
    try:
        return validate(data)
    except ValidationError as invalid:
        errors = invalid.errors()
    # A union reports once for each member. The deepest report is about the member that the user meant.
    written = _written(data, errors[0]["loc"])
    rivals = [error for error in errors if error["loc"][: len(written)] == written]
    error = max(rivals, key=lambda error: (len(error["loc"]), error["type"] == "unknown_key"))
    location = (*base, *_written(data, error["loc"]))
    if error["type"] == "unknown_key":
        key = error["ctx"]["key"]
        raise UnknownKey((*location, key), f'unknown key "{key}". {error["msg"]}')
    if error["type"] == "both_names":
        raise BadValue((*location, error["ctx"]["key"]), error["msg"])
    if error["type"] == "missing":
        raise BadValue(location, f'missing key "{error["loc"][-1]}". Add it.')
    if error["type"] in ("model_type", "dict_type"):
        problem = "should be a mapping of keys to values"
    else:
        problem = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    found = error["input"]
    found = int(found) if isinstance(found, float) and found.is_integer() and abs(found) < 1e15 else found
    raise BadValue(location, f"{problem}; found {found!r:.80}.")


def _written(data: Any, location: Location) -> Location:
    """The parts of pydantic's location that the user wrote."""
    path = []
    for part in location:
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and part in range(len(data))):
            data = data[part]  # type: ignore[index]
            path.append(part)
    return tuple(path)
