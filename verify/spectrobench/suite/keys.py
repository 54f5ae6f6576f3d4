"""Sections for the keys of stages and the parameters of named transforms, made from their type hints."""

import functools
import operator
from collections.abc import Iterable
from dataclasses import fields as dataclass_fields
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, AliasChoices, Field, create_model

from spectrobench.stages import Stage
from spectrobench.suite import fields
from spectrobench.suite.fields import Amount, Axis, Count, Numeric, Positive, Word
from spectrobench.suite.section import Section
from spectrobench.suite.values import BadValue, Location, resolved
from spectrobench.transforms.params import SpectrogramParams


class ShareOfNFft(Section):
    """A length as a share of n_fft, rounded to the nearest sample."""

    n_fft_ratio: Annotated[float, Field(gt=0, le=1000), Numeric]


_KaiserBeta = Annotated[float, Field(ge=0, le=80), Numeric]
_Size = Annotated[int, Field(ge=2, le=2**24), Numeric, fields.OrDuration]
_TaperedWindow = Literal["hann", "hamming", "blackman", "bartlett", "kaiser"]


class WindowSection(Section):
    periodic: bool = True
    alpha: Amount = 0.54
    beta: _KaiserBeta = 12.0


# By the labels of `stages.keys` and of the libraries' parameters.
_TYPES: dict[Any, Any] = {
    int: fields.Integer,
    float: fields.Real,
    "whole": fields.Whole,
    "count": Count,
    "amount": Amount,
    "positive": Positive,
    "base": fields.LogBase,
    "kaiser beta": _KaiserBeta,
    "length": fields.Length,
    "shift": fields.Shift,
    "size": _Size,
    "sizes": Annotated[list[_Size], Field(min_length=1, max_length=16)],
    "lengths": Annotated[list[fields.Length], Field(min_length=1, max_length=16)],
    "window function": Annotated[_TaperedWindow, Word, AfterValidator(lambda name: f"{name}_window")],
    "l1 or l2": Annotated[Literal["l1", "l2"], Word, AfterValidator(str.upper)],
    "span": Annotated[fields.Length | ShareOfNFft | None, Word],
    "exponent": Annotated[Positive | Literal["complex"] | None, Word],
    "window options": WindowSection,
    "seconds": fields.Seconds,
    "milliseconds": fields.Milliseconds,
}


def _type(hint: Any) -> Any:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _TYPES[parts[1]]
    if origin in (Union, UnionType):
        return Annotated[functools.reduce(operator.or_, map(_type, parts)), Word]
    if origin is Literal:
        return Annotated[hint, Numeric if type(parts[0]) is int else Word]
    return _TYPES.get(hint, hint)


def _section(
    owner: type, names: Iterable[str], title: str, as_axes: bool, required: Iterable[str] = ()
) -> type[Section]:
    hints, keys = get_type_hints(owner, include_extras=True), {}
    for name in names:
        kind, default = _type(hints[name]), ... if name in required else getattr(owner, name)
        alias = AliasChoices(name, "window") if name == "window_fn" else None
        axis: Any = fields.AxisOfLists if isinstance(default, tuple) else Axis
        keys[name] = axis[kind] if as_axes else kind, Field(default, validation_alias=alias)
    return create_model(title, __base__=Section, **keys)  # type: ignore[call-overload]


@functools.cache
def of_params(params: Any) -> type[Section]:
    return _section(params, [key.name for key in dataclass_fields(params)], params.__name__, as_axes=True)


@functools.cache
def of_stage(stage: type[Stage]) -> type[Section]:
    return _section(stage, stage.key_names(), stage.word(), as_axes=False, required=stage.required)


@functools.cache
def of_stft() -> type[Section]:
    names = [key.name for key in dataclass_fields(SpectrogramParams) if key.name != "power"]
    return _section(SpectrogramParams, names, "stft", as_axes=False)


def keywords(written: dict[str, Any], rate: int, usual_n_fft: int | None, location: Location) -> dict[str, Any]:
    """What was written, in plain numbers."""
    found = resolved(written, rate, location=location)
    n_fft = found.get("n_fft", usual_n_fft)
    for key, value in found.items():
        if isinstance(value, ShareOfNFft):
            if not isinstance(n_fft, int):
                raise BadValue((*location, key), "there is no n_fft to take a share of. Add one.")
            found[key] = round(value.n_fft_ratio * n_fft) or 1
        elif isinstance(value, Section):
            found[key] = value.given
        elif (key, value) == ("power", "complex"):
            found[key] = None
    return found
