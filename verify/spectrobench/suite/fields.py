"""What `schema.py` is built of: value types that accept what people write, and sections with readable errors."""

import contextlib
import difflib
import math
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    GetPydanticSchema,
    ValidationError,
    WrapValidator,
    model_validator,
)
from pydantic_core import PydanticCustomError
from pydantic_core.core_schema import literal_schema

from spectrobench.suite.checks import ALL, CHECKS, FEATURES, Tier, in_tier
from spectrobench.suite.modes import MODES, PLAIN
from spectrobench.suite.values import DURATION, BadValue, Duration, Location
from spectrobench.transforms.named import LOSS, NAMED, REFERENCE

MAX_NUMBER_LENGTH = 40  # characters. Longer text stays text

T = TypeVar("T")
_DurationText = Annotated[str, Field(pattern=f"^{DURATION}$")]

_SPELLINGS = {
    "none": None,
    "null": None,
    "true": True,
    "false": False,
    "fp32": "float32",
    "fp64": "float64",
    "double": "float64",
    **{spelling: mode.name for mode in MODES.values() for spelling in mode.spellings},
    "boxcar": "rectangular",
}


def _word(value: Any) -> Any:
    """Bring words such as `CUDA`, `None`, `torch.float32` and `hann_window` to the spelling that the schema has."""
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
    """Read data whose type no schema gives. Text that looks like a number or a duration becomes one."""
    if isinstance(value, dict):
        return {str(key): plain(each, numbers) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, numbers) for each in value]
    if not isinstance(value, str | int | float | None) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("should be a finite number, text, a list or a mapping")
    if not isinstance(value, str):
        return value
    if value == "None":
        return None
    if len(value) < MAX_NUMBER_LENGTH:
        for kind in (numbers, float):
            with contextlib.suppress(ValueError):
                return kind(value) if math.isfinite(kind(value)) else value
    return Duration.read(value) or value


def _or_duration(signed: bool) -> WrapValidator:
    def validate(value: Any, as_samples: Callable[[Any], int]) -> int | Duration:
        duration = Duration.read(value)
        if duration and duration.seconds <= 0 and not signed:
            raise ValueError("should be longer than zero")
        return duration or as_samples(value)

    return WrapValidator(validate, json_schema_input_type=int | _DurationText)


def _in_units(per_second: int) -> BeforeValidator:
    """Accept a number in a unit of which a second has this many, or a duration."""

    def validate(value: Any) -> Any:
        duration = Duration.read(value)
        return float(duration.seconds * per_second) if duration else _number(value)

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


def _flag_or(word: str) -> WrapValidator:
    def validate(value: Any, as_flag: Callable[[Any], bool]) -> bool | str:
        if _word(value) == word:
            return word
        try:
            return as_flag(value)
        except ValidationError:
            raise ValueError(f"should be true, false or {word}") from None

    return WrapValidator(validate, json_schema_input_type=bool | Literal[word])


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
    """Accept only these names, as a `Literal` of them would."""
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
# One value, or a list of different values that each make a case.
Axis = Annotated[list[T], Field(min_length=1), BeforeValidator(_listed), AfterValidator(_distinct), _OneOrMany()]
# The same for a key whose one value is itself a list, such as `fft_sizes`. Only a list of lists makes several cases.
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
OneClip = Annotated[bool, _flag_or("flat")]
ChannelAxis = Annotated[bool, _flag_or("last")]
Dtype = Annotated[Literal["float32", "float64"], Word]
ModeName = Annotated[str, one_of(MODES), Word]
NameOrChain = Annotated[Any, BeforeValidator(_name_or_chain)]
AnyTransform = Annotated[Any, BeforeValidator(_transform)]
Feature = Annotated[str, one_of([*FEATURES, *(name for name in MODES if name != PLAIN.name)]), Word]
CheckName = Annotated[str, one_of(CHECKS), Word]
ExtraCheck = Annotated[str, one_of([ALL, *(check.name for check in in_tier(Tier.OPT_IN))]), Word]
ToleranceCheck = Annotated[str, one_of(name for name, check in CHECKS.items() if check.has_tolerance), Word]


class Section(BaseModel):
    """A mapping of known keys. The docstring of a subclass is its description in the JSON Schema."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if data is None:  # as after `input:` with nothing under it
            return {}
        if not isinstance(data, dict):  # pydantic will refuse it
            return data
        known = cls.accepted_keys()
        written: dict[str, str] = {}
        for key in data:
            if key not in known:
                context = {"key": key, "remedy": nearest(key, cls.model_fields)}
                raise PydanticCustomError("unknown_key", "{remedy}", context)
            if known[key] in written:
                context = {"key": key, "problem": both_names(written[known[key]], key)}
                raise PydanticCustomError("both_names", "{problem}", context)
            written[known[key]] = key
        return data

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
    def __init__(self, location: Location, remedy: str) -> None:
        """The location ends in the unknown key."""
        super().__init__(location, f'unknown key "{location[-1]}". {remedy}')


class MissingKey(BadValue):
    def __init__(self, location: Location, key: str) -> None:
        super().__init__(location, f'missing key "{key}". Add it.')
        self.key = key


def both_names(first: str, second: str) -> str:
    return f"{first} and {second} set the same parameter. Remove one."


def nearest(word: object, known: Iterable[str]) -> str:
    """Suggest the known word that is most like this one, or else list them all."""
    close = difflib.get_close_matches(str(word).lower(), list(known), n=1)
    return f'Did you mean "{close[0]}"?' if close else f"Use one of: {', '.join(known)}."


def read(validate: Callable[[Any], T], data: Any, base: Location = ()) -> T:
    """Validate data that lies at `base` in the suite, and raise `BadValue` for its first mistake."""
    try:
        return validate(data)
    except ValidationError as invalid:
        errors = invalid.errors()
    # A union reports once for each member. The deepest report is about the member that the user meant.
    written = _written(data, errors[0]["loc"])
    # The first report always counts, even where pydantic has wrapped a value in a list that the user did not write.
    rivals = [error for error in errors if error is errors[0] or error["loc"][: len(written)] == written]
    error = max(rivals, key=lambda error: (len(error["loc"]), error["type"] == "unknown_key"))
    location = (*base, *_written(data, error["loc"]))
    if error["type"] == "unknown_key":
        raise UnknownKey((*location, error["ctx"]["key"]), error["msg"])
    if error["type"] == "both_names":
        raise BadValue((*location, error["ctx"]["key"]), error["msg"])
    if error["type"] == "missing":
        raise MissingKey(location, str(error["loc"][-1]))
    if error["type"] in ("model_type", "dict_type"):
        problem = "should be a mapping of keys to values"
    else:
        problem = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    found = error["input"]
    if isinstance(found, float) and found.is_integer() and abs(found) < 1e15:
        found = int(found)
    raise BadValue(location, f"{problem}; found {found!r:.80}.")


def _written(data: Any, location: Location) -> Location:
    """Keep those parts of pydantic's location that the user wrote, and drop its names for the members of unions."""
    path = []
    for part in location:
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and part in range(len(data))):
            data = data[part]  # type: ignore[index]
            path.append(part)
    return tuple(path)
