"""The keys of a suite. The sections for stages and named transforms are made from their type hints, at the end."""

import functools
import math
import operator
from collections.abc import Iterable
from dataclasses import fields as dataclass_fields
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, TypeAdapter, create_model, model_validator

from spectrobench.errors import one_line
from spectrobench.stages import PeakOver, Stage
from spectrobench.suite import fields
from spectrobench.suite.fields import (
    Amount,
    Axis,
    Count,
    Many,
    MissingKey,
    Numeric,
    Positive,
    Section,
    Whole,
    Word,
    read,
)
from spectrobench.suite.kinds import ARRAYS, SOURCE_KEYS
from spectrobench.suite.modes import PLAIN
from spectrobench.suite.values import BadValue, Location, resolved
from spectrobench.transforms.distances import DISTANCES
from spectrobench.transforms.named import NAMED
from spectrobench.transforms.params import SpectrogramParams

SUITE_VERSION = 1
MAX_TERMS = 32


class InputSection(Section):
    """Seeded noise, or excerpts of WAV or FLAC files named relative to the suite."""

    batch: Axis[Count] = [8]
    samples: Axis[Count] = [64000]
    seconds: Axis[fields.Seconds] = Field(default=[], description="In place of samples.")
    chunk: Axis[fields.Length] = Field(default=[], description="Of a stream, as samples or a duration. Default: 100ms.")
    sample_rate: Count | None = Field(default=None, description="Where no stage gives one.")
    lengths: Annotated[Literal["equal", "ragged"], Word] = "equal"
    seed: Whole = 0
    file: fields.Text | None = Field(default=None, description="A file, a folder or a glob.")
    channel: Whole | None = Field(default=None, description="Counted from 0. Without it, channels are mixed.")
    offset: fields.Offset = Field(default=0.0, description="Seconds to pass over in each file.")

    @model_validator(mode="after")
    def _one_length(self) -> "InputSection":
        if {"samples", "seconds"} <= self.model_fields_set:
            raise ValueError("should give samples or seconds, not both")
        return self


class FloorSection(Section):
    """What the implementation does to |z|^2 under the root."""

    add: Amount = 0.0
    clamp: Amount = 0.0


def _plain_with_whole_numbers(value: Any) -> Any:
    """Read any plain value. A size is often typed as 512.0, which a factory would refuse, so that becomes 512."""
    value = fields.plain(value)
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**31 else value


Sweep = Annotated[
    dict[fields.Identifier, Axis[Annotated[Any, BeforeValidator(_plain_with_whole_numbers)]]], Field(min_length=1)
]


class ImplementationSection(Section):
    factory: fields.Factory | None = Field(default=None, description="Builds the callable.")
    function: fields.Factory | None = Field(default=None, description="Is called with the input and the keywords.")
    onnx: fields.Text | None = Field(default=None, description="A model's file, or package:file.")
    command: fields.Text | None = Field(default=None, description="A program with its arguments, run once a clip.")
    keywords: Annotated[dict[str, fields.Plain] | None, Field(description="In place of params.")] = None
    call_keywords: Annotated[dict[str, fields.Plain] | None, Field(description="Passed at each call.")] = None
    sweep: Sweep | None = Field(default=None, description="Keywords of the factory. Each combination is verified.")
    layout: Annotated[Literal["bands_frames", "frames_bands"], Word] = "bands_frames"
    select: Annotated[int | str | None, BeforeValidator(fields.plain)] = None
    one_clip: fields.OneClip = False
    channel_axis: fields.ChannelAxis = False
    arrays: Annotated[str, fields.one_of(ARRAYS), Word] = "torch"
    stream: bool = Field(default=False, description="Each call takes the next chunk.")
    peak_over: Annotated[PeakOver | None, Word] = None
    unsupported: Many[fields.Feature] = []
    floor: FloorSection | None = None
    takes_log: bool = False

    @property
    def sources(self) -> dict[str, str]:
        """The keys that say what to run, with their values. A valid entry has exactly one."""
        return {key: getattr(self, key) for key in SOURCE_KEYS if getattr(self, key)}


class LogSection(Section):
    """log(max(mel + offset, floor)) in the given base. With neither given, the offset is 1e-8."""

    offset: Amount | None = None
    floor: Amount = 0.0
    base: fields.LogBase = math.e


class TermSection(Section):
    distance: Annotated[str, fields.one_of(DISTANCES), Word]
    weight: Amount = 1.0
    of: fields.NameOrChain | None = Field(default=None, description="Without it, the waveforms are compared.")


class LossSection(Section):
    loss: Annotated[Many[dict[str, Any]], Field(min_length=1, max_length=MAX_TERMS)]


class ReferenceSection(Section):
    reference: fields.Factory = Field(description="Builds slow, plain torch code that stands in for the oracle.")
    takes_target: bool = Field(default=False, description="It is a loss, called as f(prediction, target).")


class ToleranceSection(Section):
    """Replaces the derived limit: `limit` in relative L2, `max_limit` (ten times that) in maximum norm."""

    check: fields.ToleranceCheck | None = None
    device: fields.DeviceName | None = None
    dtype: fields.Dtype | None = None
    limit: Amount
    max_limit: Amount | None = None


Reason = Annotated[str, Field(min_length=1), AfterValidator(one_line)]


class KnownIssueSection(Section):
    """A failure that stays visible without failing the run."""

    case: str
    check: Axis[fields.CheckName]
    probe: Many[Annotated[str, Field(min_length=1)]] = Field(default=[], description="Only the probes that match.")
    reason: Reason


def _tolerance_list(value: Any) -> Any:
    """Expand the short form, which is a mapping from checks to limits."""
    if isinstance(value, dict):
        return [{"check": check, "limit": limit} for check, limit in value.items()]
    return [] if value is None else value


Tolerances = Annotated[
    list[ToleranceSection],
    BeforeValidator(
        _tolerance_list, json_schema_input_type=list[ToleranceSection] | dict[fields.ToleranceCheck, float]
    ),
]


def _implementation_entry(value: Any) -> Any:
    """Expand the short form, which is just a factory or an ONNX file."""
    if not isinstance(value, str):
        return value
    return {"onnx": value} if value.lower().endswith(".onnx") else {"factory": value}


ImplementationEntry = Annotated[
    ImplementationSection,
    BeforeValidator(_implementation_entry, json_schema_input_type=fields.Factory | ImplementationSection),
]


class Settings(Section):
    """Keys that can stand suite-wide or in a benchmark."""

    input: InputSection | None = None
    devices: Axis[fields.DeviceName] = ["cpu"]
    dtypes: Axis[fields.Dtype] = ["float32"]
    modes: Axis[fields.ModeName] = [PLAIN.name]
    threads: Axis[Annotated[int, Field(ge=1, le=1024), Numeric]] = [1]
    l2_cache: Annotated[Literal["warm", "flushed"], Word] = "warm"
    tolerances: Tolerances = []
    known_issues: list[KnownIssueSection] | None = None
    extra_checks: Many[fields.ExtraCheck] = Field(default=[], description="Slow checks, and some that torch fails.")
    parameter_gradients: bool = Field(default=False, description="A timed backward includes those of a module.")
    repeats: Annotated[int, Field(ge=10, le=10_000), Numeric] = Field(default=10, description="Determinism runs.")
    timeout: Annotated[float, Field(gt=0, le=86_400), Numeric] | None = Field(
        default=None, description="Seconds for one check or timing."
    )
    memory_limit: Positive | None = Field(default=None, description="GB for one case.")


class BenchmarkSection(Settings):
    transform: fields.AnyTransform
    implementations: Annotated[dict[fields.Name, ImplementationEntry], Field(min_length=1)] | None = None
    params: Any = Field(default=None, description="A mapping, or a list of them. Within one, a list is an axis.")
    log: LogSection | None = None
    layers: Annotated[list[Count], Field(min_length=2)] | None = Field(default=None, description="Network widths.")


class AcceptSection(Section):
    """Cases that may go without a comparison with the baseline."""

    case: str
    reason: Reason


class GateSection(Section):
    threshold: Positive = Field(default=10.0, description="The slowdown that blocks a release, in percent.")
    budget: Positive | None = Field(default=None, description="Seconds to spend on process pairs.")
    accept: list[AcceptSection] | None = None


class ProjectSection(Section):
    build: Many[fields.Text] = Field(default=[], description="Shell commands that build a copy of the project.")
    paths: Many[fields.Text] = Field(default=[], description="Folders to import from, besides `.` and `src`.")


class SuiteSection(Settings):
    """A spectrobench suite."""

    version: Annotated[Literal[1], Numeric] = 1
    benchmarks: Annotated[dict[fields.Name, BenchmarkSection], Field(min_length=1)]
    gate: GateSection | None = None
    project: ProjectSection | None = None


def validate(data: Any) -> SuiteSection:
    try:
        return read(SuiteSection.model_validate, data)
    except BadValue as error:
        if error.location == ("version",):
            problem = f"this spectrobench reads version {SUITE_VERSION}. Upgrade it, or write that."
            raise BadValue(error.location, problem) from None
        if isinstance(error, MissingKey) and error.key == "transform":
            raise BadValue(error.location, f"{error} Give a list of stages, or one of: {', '.join(NAMED)}.") from None
        raise


class FractionOfNFft(Section):
    """A length as a fraction of n_fft, rounded to the nearest sample."""

    n_fft_ratio: Annotated[float, Field(gt=0, le=1000), Numeric]


def _free_parameter(value: Any) -> Any:
    if isinstance(value, dict) and "n_fft_ratio" in value:
        return FractionOfNFft.model_validate(value)
    return _plain_with_whole_numbers(value)


# The `params` of a transform that the suite writes out may have any names.
FREE_PARAMS = TypeAdapter(
    dict[fields.Identifier, Axis[Annotated[Any, BeforeValidator(_free_parameter)]]], config={"defer_build": True}
)

_KaiserBeta = Annotated[float, Field(ge=0, le=80), Numeric]
_Size = Annotated[int, Field(ge=2, le=2**24), Numeric, fields.OrDuration]
_TaperedWindow = Literal["hann", "hamming", "blackman", "bartlett", "kaiser"]


class WindowSection(Section):
    periodic: bool = True
    alpha: Amount = 0.54
    beta: _KaiserBeta = 12.0


# How a suite writes each type of key. The labels are those in `stages/stage.py` and in the classes of parameters.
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
    "span": Annotated[fields.Length | FractionOfNFft | None, Word],
    "exponent": Annotated[Positive | Literal["complex"] | None, Word],
    "window options": WindowSection,
    "file": fields.Text,
    "seconds": fields.Seconds,
    "milliseconds": fields.Milliseconds,
}


def _suite_type(hint: Any) -> Any:
    """Return the type that reads a key with this type hint from a suite."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _TYPES[parts[1]]
    if origin in (Union, UnionType):
        return Annotated[functools.reduce(operator.or_, map(_suite_type, parts)), Word]
    if origin is Literal:
        return Annotated[hint, Numeric if type(parts[0]) is int else Word]
    return _TYPES.get(hint, hint)


def _section_for(
    owner: type, names: Iterable[str], title: str, as_axes: bool, required: Iterable[str] = ()
) -> type[Section]:
    """Make a section of these fields of a dataclass. With `as_axes`, each key may also be a list of values."""
    hints = get_type_hints(owner, include_extras=True)
    keys = {}
    for name in names:
        kind = _suite_type(hints[name])
        default = ... if name in required else getattr(owner, name)  # pydantic takes `...` for "required"
        if as_axes:
            axis: Any = fields.AxisOfLists if isinstance(default, tuple) else Axis
            kind = axis[kind]
        alias = AliasChoices(name, "window") if name == "window_fn" else None
        keys[name] = (kind, Field(default, validation_alias=alias))
    return create_model(title, __base__=Section, **keys)  # type: ignore[call-overload]


@functools.cache
def params_section(params: Any) -> type[Section]:
    return _section_for(params, [key.name for key in dataclass_fields(params)], params.__name__, as_axes=True)


@functools.cache
def stage_section(stage: type[Stage]) -> type[Section]:
    return _section_for(stage, stage.key_names(), stage.word(), as_axes=False, required=stage.required)


@functools.cache
def stft_section() -> type[Section]:
    names = [key.name for key in dataclass_fields(SpectrogramParams) if key.name != "power"]
    return _section_for(SpectrogramParams, names, "stft", as_axes=False)


def in_samples(written: dict[str, Any], rate: int, default_n_fft: int | None, location: Location) -> dict[str, Any]:
    """Turn the values of such a section into plain keywords, with durations and fractions of n_fft in samples."""
    found = resolved(written, rate, location=location)
    n_fft = found.get("n_fft", default_n_fft)
    for key, value in found.items():
        if isinstance(value, FractionOfNFft):
            if not isinstance(n_fft, int):
                raise BadValue((*location, key), "there is no n_fft to take a fraction of. Add one.")
            found[key] = round(value.n_fft_ratio * n_fft) or 1
        elif isinstance(value, Section):
            found[key] = value.given
        elif (key, value) == ("power", "complex"):
            found[key] = None
    return found
