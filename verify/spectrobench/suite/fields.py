"""The value types of a suite, read as people write them."""

import contextlib
import math
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, GetJsonSchemaHandler, GetPydanticSchema, WrapValidator
from pydantic_core.core_schema import literal_schema

from spectrobench.suite.checks import ALL, CHECKS, FEATURES, Tier, in_tier
from spectrobench.suite.modes import MODES, PLAIN
from spectrobench.suite.values import DURATION, Duration
from spectrobench.transforms.named import LOSS, NAMED, REFERENCE

T = TypeVar("T")
_DurationText = Annotated[str, Field(pattern=f"^{DURATION}$")]

_SPELLINGS = {
    **dict.fromkeys(["none", "null"]),
    "true": True,
    "false": False,
    "fp32": "float32",
    "fp64": "float64",
    "double": "float64",
    **{spelling: mode.name for mode in MODES.values() for spelling in mode.spellings},
    "boxcar": "rectangular",
}


def _word(value: Any) -> Any:
    """`CUDA`, `None`, `torch.float32` and `hann_window` in their one spelling."""
    if not isinstance(value, str):
        return value
    word = value.lower().removeprefix("torch.").removesuffix("_window")
    return _SPELLINGS.get(word, word)


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("should be a number, written like 64000 or 1e-10") from None


def plain(value: Any, numbers: Callable[[str], Any] = int) -> Any:
    """Data whose type no schema gives. Text that reads as a number or a duration is one."""
    if isinstance(value, dict):
        return {str(key): plain(each, numbers) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, numbers) for each in value]
    if not isinstance(value, str | int | float | None) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("should be a finite number, text, a list or a mapping")
    if not isinstance(value, str):
        return value
    for kind in (numbers, float) if len(value) < 40 else ():
        with contextlib.suppress(ValueError):
            return kind(value) if math.isfinite(kind(value)) else value
    return None if value == "None" else Duration.read(value) or value


def _or_duration(signed: bool) -> WrapValidator:
    def validate(value: Any, as_samples: Callable[[Any], int]) -> int | Duration:
        duration = Duration.read(value)
        return duration if duration and (signed or duration.seconds > 0) else as_samples(value)

    return WrapValidator(validate, json_schema_input_type=int | _DurationText)


def _in_units(per_second: int) -> BeforeValidator:
    def validate(value: Any) -> Any:
        return float(duration.seconds * per_second) if (duration := Duration.read(value)) else _number(value)

    return BeforeValidator(validate, json_schema_input_type=float | _DurationText)


def _name_or_chain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(value)
    if not isinstance(value, str) or _word(value) not in NAMED:
        raise ValueError(f"should be a list of stages, or one of: {', '.join(NAMED)}")
    return _word(value)


def _transform(value: Any) -> Any:
    if isinstance(value, dict) and {LOSS.name, REFERENCE.name} & value.keys():
        return value
    try:
        return _name_or_chain(value)
    except ValueError as error:
        raise ValueError(f"{error}; or a mapping with `{LOSS.name}` or `{REFERENCE.name}`") from None


def _identifier(value: str) -> str:
    if not (value.isascii() and value.isidentifier() and len(value) <= 80):
        raise ValueError("should be a name of letters, digits and _, as a keyword in Python is")
    return value


def device_name(value: str) -> str:
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9][0-9]{0,2}))?", value.lower()):
        raise ValueError("should be cpu, cuda, cuda:N or mps")
    return value.lower()


def _factory(value: str) -> str:
    module, _, name = value.partition(":")
    if not all(part.isidentifier() for part in [*module.split("."), *name.split(".")]):
        raise ValueError("should be written module:name, like mylib.features:build_mel")
    return value


def _name(value: str) -> str:
    if not value.isprintable() or not 0 < len(value) <= 80:
        raise ValueError("should be a name of 1 to 80 printable characters")
    return value


def _text(value: str) -> str:
    if "\0" in value:
        raise ValueError("should not hold a NUL character")
    return value


def _one_list_or_several(value: Any) -> Any:
    values = _listed(value)
    return values if values and all(isinstance(each, list | tuple) for each in values) else [values]


def _distinct(values: list[T]) -> list[T]:
    if len(set(map(repr, values))) < len(values):
        raise ValueError("should list each value once")
    return values


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def one_of(names: Iterable[str]) -> GetPydanticSchema:
    """A `Literal` of the names in a table."""
    choices = list(names)
    return GetPydanticSchema(lambda *_: literal_schema(choices))


class _OneOrMany:
    """Tells editors that a single value may stand for a list of one."""

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        many = handler(schema)
        return {"anyOf": [many["items"], many]}


Word = BeforeValidator(_word)
Numeric = BeforeValidator(_number)
Many = Annotated[list[T], BeforeValidator(_listed), _OneOrMany()]
Axis = Annotated[list[T], Field(min_length=1), BeforeValidator(_listed), AfterValidator(_distinct), _OneOrMany()]
# For a key whose value is itself a list.
AxisOfLists = Annotated[list[T], BeforeValidator(_one_list_or_several), AfterValidator(_distinct), _OneOrMany()]

Whole = Annotated[int, Field(ge=0, le=10**12), Numeric]
Count = Annotated[int, Field(ge=1, le=10**12), Numeric]
Integer = Annotated[int, Field(ge=-(10**12), le=10**12), Numeric]
OrDuration = _or_duration(signed=False)
Length = Annotated[Count, OrDuration]
Shift = Annotated[Integer, _or_duration(signed=True)]
Seconds = Annotated[float, Field(gt=0, le=10**7), _in_units(1)]
Offset = Annotated[float, Field(ge=0, le=10**7), _in_units(1)]
Milliseconds = Annotated[float, Field(gt=0, le=10**7), _in_units(1000)]
Real = Annotated[float, Field(allow_inf_nan=False), Numeric]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), Numeric]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), Numeric]
LogBase = Annotated[
    float,
    Field(gt=1, allow_inf_nan=False),
    BeforeValidator(lambda value: math.e if value == "e" else value, json_schema_input_type=float | Literal["e"]),
]
Plain = Annotated[Any, BeforeValidator(plain)]
Identifier = Annotated[str, AfterValidator(_identifier)]
Text = Annotated[str, AfterValidator(_text)]
Name = Annotated[str, AfterValidator(_name)]
Factory = Annotated[str, AfterValidator(_factory), Field(examples=["mylib.features:build_mel"])]
DeviceName = Annotated[str, AfterValidator(device_name), Field(examples=["cpu", "cuda", "cuda:1", "mps"])]
Dtype = Annotated[Literal["float32", "float64"], Word]
ModeName = Annotated[str, one_of(MODES), Word]
NameOrChain = Annotated[Any, BeforeValidator(_name_or_chain)]
AnyTransform = Annotated[Any, BeforeValidator(_transform)]
Feature = Annotated[str, one_of([*FEATURES, *(name for name in MODES if name != PLAIN.name)]), Word]
CheckName = Annotated[str, one_of(CHECKS), Word]
ExtraCheck = Annotated[str, one_of([ALL, *(question.name for question in in_tier(Tier.OPT_IN))]), Word]
ToleranceCheck = Annotated[str, one_of(name for name, question in CHECKS.items() if question.has_tolerance), Word]
