"""This module writes and reads the JSON report, which is also the format of stored runs and gates."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from spectrobench.results import speedup
from spectrobench.results.run import SCHEMA, Report
from spectrobench.results.sweeps import fastest_settings
from spectrobench.results.verdict import AsvResults, Verdict
from spectrobench.store import migration
from spectrobench.suite.case import PASSES

# A case is one flat object in JSON. The fields of these parts of a verdict stand directly in it.
_FLATTENED_PARTS = ("case", "failure", "speed", "run", "links")
_VERSION_HASH_KEY = "meaning"


def render(report: Report, indent: int | None = 1) -> str:
    speedups = speedup.speedups(report.cases)
    content = {
        "schema": SCHEMA,
        "exit_code": int(report.exit_code),
        "reasons": [reason for _, reason in report.objections],
        "whole": not report.gaps,
        **_fields(report),
        "cases": [_flat_case(verdict) for verdict in report.cases],
        "speedups": speedups,
        "crossovers": speedup.crossovers(speedups),
        "fastest": fastest_settings(report.cases),
        "means": [_means(summary) for summary in speedup.speedup_summaries(report.cases)],
    }
    return json.dumps(content, indent=indent, allow_nan=False, default=_fields) + "\n"


def _fields(record: Any) -> dict[str, Any]:
    """Return a dataclass's fields by name. `dataclasses.asdict` would copy every value, which is far slower."""
    return {name: getattr(record, name) for name in _field_names(record.__class__)}


@functools.cache
def _field_names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


def _means(summary: speedup.SpeedupSummary) -> dict[str, Any]:
    means: dict[str, Any] = {
        "group": summary.title,
        "implementation": summary.implementation,
        "against": summary.against,
    }
    for pass_name in PASSES:
        if mean := summary.mean(pass_name):
            means[pass_name] = {"speedup": mean.value, "speedup_low": mean.low, "speedup_high": mean.high}
    return means


def _flat_case(verdict: Verdict) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in _fields(verdict).items():
        if name in _FLATTENED_PARTS:
            flat.update(_fields(value))
        else:
            flat[name] = value
    flat[_VERSION_HASH_KEY] = flat.pop("version_hash")
    flat["checks"] = [{"name": check.name, "passed": check.passed, **_fields(check)} for check in verdict.checks]
    if verdict.speed.timings:
        flat["timings"] = {pass_name: verdict.speed.timing(pass_name) for pass_name in PASSES}
    # These follow from the fields above, and are written for the convenience of whoever reads the JSON.
    sensitivity = verdict.check("sensitivity")
    flat["sensitivity"] = sensitivity.error if sensitivity else None
    flat["stream"] = verdict.case.is_stream
    flat["share"] = verdict.fraction_of_limit
    flat["launch_bound"] = verdict.speed.launch_bound
    flat["disturbed"] = verdict.speed.disturbed
    return flat


def read(path: Path) -> Report:
    """Read a whole report. Raise ValueError, with the cause, for a damaged file or a newer format."""
    text = path.read_bytes()
    _require_known_format(text)
    try:
        content = json.loads(text)
        content["cases"] = [_nested_case(migration.complete_case(flat)) for flat in content["cases"]]
        return _report_adapter().validate_python(content)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise ValueError("damaged") from None


def _nested_case(flat: dict[str, Any]) -> dict[str, Any]:
    """Offer all the flat fields to each part of the verdict, which takes those that it knows."""
    fields = flat | {"version_hash": flat[_VERSION_HASH_KEY]}
    return fields | dict.fromkeys(_FLATTENED_PARTS, fields)


@functools.cache
def _report_adapter() -> TypeAdapter[Report]:
    return TypeAdapter(Report)


class _Versioned(BaseModel):
    format: int = Field(alias="schema")


def _require_known_format(text: bytes) -> None:
    try:
        version = _Versioned.model_validate_json(text).format
    except ValidationError:
        raise ValueError("damaged") from None
    if version > SCHEMA:
        raise ValueError(f"written in format {version} by a newer spectrobench")


@dataclasses.dataclass(frozen=True, slots=True)
class TimingSummary:
    median: float
    q25: float
    q75: float
    relative: float | None = None
    relative_low: float | None = None
    relative_high: float | None = None
    yardstick: int | None = None


class CaseSummary(BaseModel):
    id: str
    status: str
    fraction_of_limit: float | None = Field(alias="share")
    benchmark: str
    implementation: str
    axes: dict[str, str]
    device: str
    dtype: str
    mode: str
    version_hash: str = Field(alias="meaning")
    reason: str | None = None
    variables: str = ""
    suite: str | None = None
    together: tuple[str, ...] = ()
    created: str | None = None
    timings: dict[str, TimingSummary | None] | None = None
    asv: AsvResults | None = None

    @property
    def wrong(self) -> bool:
        return self.status in ("fail", "error")

    @property
    def ran(self) -> bool:
        return self.status not in ("skipped", "unsupported")


class Summary(BaseModel):
    """A summary holds as much of a run as its history and asv's rows need. It is far quicker to read than the whole."""

    format: int = Field(alias="schema", le=SCHEMA)
    machine: str
    commit: str | None
    uncommitted: bool
    created: str
    environment: dict[str, str]
    cases: list[CaseSummary]
    whole: bool = True


def read_summary(path: Path) -> Summary:
    """Read a report's summary. Raise ValueError, with the cause, for a damaged file or a newer format."""
    text = path.read_bytes()
    try:
        return Summary.model_validate_json(text)
    except ValidationError:
        _require_known_format(text)
        raise ValueError("damaged") from None


def summarize(report: Report) -> Summary:
    """Return the summary that `read_summary` would give once the report is stored."""
    return Summary.model_validate(json.loads(render(report, indent=None)))
