"""The JSON report, which is also the format of stored verdicts."""

import functools
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from spectrobench.catalog import PASSES
from spectrobench.results import speedup, standings
from spectrobench.results.run import SCHEMA, Report
from spectrobench.results.verdict import Verdict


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
        "means": [_means(each) for each in standings.standings(report.cases)],
    }
    return json.dumps(content, indent=indent, allow_nan=False, default=asdict) + "\n"


def _means(standing: standings.Standing) -> dict[str, Any]:
    means = {
        name: dict(zip(("speedup", "speedup_low", "speedup_high"), standing.mean(name) or ()))
        for name in standing.passes
    }
    return {"group": standing.title, "implementation": standing.implementation, "against": standing.against, **means}


def _case(case: Verdict) -> dict[str, Any]:
    sensitivity = case.check("sensitivity")
    return vars(case) | {
        "checks": [{"name": check.name, "passed": check.passed, **vars(check)} for check in case.checks],
        "timings": case.timings and {name: case.timing(name) for name in PASSES},
        "sensitivity": sensitivity and sensitivity.error,
        "share": case.share,
        "launch_bound": case.launch_bound,
        "disturbed": case.disturbed,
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
    share: float | None
    benchmark: str
    implementation: str
    axes: dict[str, str]
    device: str
    dtype: str
    mode: str
    meaning: str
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
    return _parse(path.read_bytes(), Report)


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
