"""The keys of a suite, but for those of its transforms, which `keys.py` makes."""

import math
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from spectrobench.errors import one_line
from spectrobench.stages import PeakOver
from spectrobench.suite import fields
from spectrobench.suite.fields import Amount, Axis, Count, Many, Numeric, Positive, Whole, Word
from spectrobench.suite.modes import PLAIN
from spectrobench.suite.section import Section, read
from spectrobench.suite.values import BadValue
from spectrobench.transforms.named import NAMED

SUITE_VERSION = 1


class InputSection(Section):
    """Seeded noise, or excerpts of WAV or FLAC files named relative to the suite."""

    batch: Axis[Count] = [8]
    samples: Axis[Count] = [64000]
    seconds: Axis[fields.Seconds] = Field(default=[], description="In place of samples.")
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


class ImplementationSection(Section):
    factory: fields.Factory | None = Field(default=None, description="Builds the callable.")
    function: fields.Factory | None = Field(default=None, description="Is called with the input and the keywords.")
    keywords: Annotated[dict[str, fields.Plain] | None, Field(description="In place of params.")] = None
    layout: Annotated[Literal["bands_frames", "frames_bands"], Word] = "bands_frames"
    select: Annotated[int | str | None, BeforeValidator(fields.plain)] = None
    one_clip: bool = False
    channel_axis: bool = False
    arrays: Annotated[Literal["torch", "numpy"], Word] = "torch"
    peak_over: Annotated[PeakOver | None, Word] = None
    unsupported: Many[fields.Feature] = []
    floor: FloorSection | None = None
    takes_log: bool = False


class LogSection(Section):
    """log(max(mel + offset, floor)) in the given base. With neither given, the offset is 1e-8."""

    offset: Amount | None = None
    floor: Amount = 0.0
    base: fields.LogBase = math.e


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
    if isinstance(value, dict):
        return [{"check": check, "limit": limit} for check, limit in value.items()]
    return [] if value is None else value


Tolerances = Annotated[
    list[ToleranceSection],
    BeforeValidator(
        _tolerance_list, json_schema_input_type=list[ToleranceSection] | dict[fields.ToleranceCheck, float]
    ),
]
ImplementationEntry = Annotated[
    ImplementationSection,
    BeforeValidator(
        lambda value: {"factory": value} if isinstance(value, str) else value,
        json_schema_input_type=fields.Factory | ImplementationSection,
    ),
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
        if str(error).startswith('missing key "transform"'):
            raise BadValue(error.location, f"{error} Give a list of stages, or one of: {', '.join(NAMED)}.") from None
        raise
