"""The JSON report, which is also the format of stored verdicts."""

import functools
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from spectrobench.results import speedup
from spectrobench.results.run import SCHEMA, Report
from spectrobench.results.verdict import Verdict
from spectrobench.suite.case import PASSES

# The parts of a verdict whose fields stand directly in a case's JSON object.
_PARTS = ("case", "failure", "speed", "run", "links")


def render(report: Report, indent: int | None = 1) -> str:
    pairs = speedup.speedups(report.cases)
    content = {
        "schema": SCHEMA,
        "exit_code": int(report.exit_code),
        "reasons": [reason for _, reason in report.objections],
        "whole": not report.gaps,
        **vars(report),
        "cases": [_case(case) for case in report.cases],
        "speedups": pairs,
        "crossovers": speedup.crossovers(pairs),
        "means": [_means(each) for each in speedup.speedup_summaries(report.cases)],
    }
    return json.dumps(content, indent=indent, allow_nan=False, default=asdict) + "\n"


def _means(standing: speedup.SpeedupSummary) -> dict[str, Any]:
    means = {
        name: dict(zip(("speedup", "speedup_low", "speedup_high"), standing.mean(name) or ()))
        for name in standing.passes
    }
    return {"group": standing.title, "implementation": standing.implementation, "against": standing.against, **means}


def _case(verdict: Verdict) -> dict[str, Any]:
    sensitivity = verdict.check("sensitivity")
    fields: dict[str, Any] = {}
    for name, value in vars(verdict).items():
        fields |= vars(value) if name in _PARTS else {name: value}
    fields["meaning"] = fields.pop("version_hash")
    return fields | {
        "checks": [{"name": check.name, "passed": check.passed, **vars(check)} for check in verdict.checks],
        "timings": verdict.speed.timings and {name: verdict.speed.timing(name) for name in PASSES},
        "sensitivity": sensitivity and sensitivity.error,
        "share": verdict.fraction_of_limit,
        "launch_bound": verdict.speed.launch_bound,
        "disturbed": verdict.speed.disturbed,
    }


@dataclass(frozen=True, slots=True)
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
    suite: str | None = None
    together: tuple[str, ...] = ()
    timings: dict[str, TimingSummary | None] | None = None


class Versioned(BaseModel):
    format: int = Field(alias="schema")


class Summary(BaseModel):
    """As much of a report as a history needs; far cheaper to read than the whole."""

    format: int = Field(alias="schema", le=SCHEMA)
    machine: str
    commit: str | None
    uncommitted: bool
    created: str
    environment: dict[str, str]
    cases: list[CaseSummary]
    whole: bool = True


def read(path: Path) -> Report:
    """Raises ValueError, with the cause, for a damaged file or a newer format."""
    read_summary(path)
    content = json.loads(path.read_bytes())
    content["cases"] = [_nested(case) for case in content["cases"]]
    return _parse(json.dumps(content).encode(), Report)


def _nested(flat: dict[str, Any]) -> dict[str, Any]:
    """Give every part of a verdict all the flat fields. Each takes those that it knows."""
    flat = flat | {"version_hash": flat["meaning"]}
    return flat | dict.fromkeys(_PARTS, flat)


def read_summary(path: Path) -> Summary:
    content = path.read_bytes()
    try:
        return _parse(content, Summary)
    except ValueError:
        if (schema := _parse(content, Versioned).format) > SCHEMA:
            raise ValueError(f"written in format {schema} by a newer spectrobench") from None
        raise


_adapter = functools.cache(TypeAdapter)


def _parse(content: bytes, kind: Any) -> Any:
    try:
        return _adapter(kind).validate_json(content)
    except ValidationError:
        raise ValueError("damaged") from None
