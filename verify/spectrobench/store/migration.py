"""This module brings the records of earlier releases into today's shape. No other module knows how they differed.

Their format number is today's, since fields were only added. A field with a sensible default needs nothing here.

| Release | Lacks |
|---|---|
| 1698b44 | the kinds of verdicts and checks, a check's quantity, and asv's results, which only asv's own file held |
| b7d2e35 | all those, and also selections and a suite's folder |

The kinds are recovered from those releases' wording, so the patterns below must not follow later changes to ours.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spectrobench.results.check import CheckKind
from spectrobench.results.run import Report
from spectrobench.results.selection import Selection
from spectrobench.results.verdict import AsvResults, CaseInfo, VerdictKind

if TYPE_CHECKING:
    from spectrobench.store.json_report import CaseSummary, Summary

# It looks a case up in asv's file. The flag says whether the case's timings count.
ResultsInFile = Callable[["CaseInfo | CaseSummary", bool], AsvResults]

_KIND_OF_SKIPPED_BY_STEP: dict[str, VerdictKind] = {"spectrobench": "internal_error", "import": "broken_installation"}
_KIND_BY_REASON: dict[VerdictKind, str] = {
    "build_failed": r"^the build step ",
    "timeout": r"^timed out after ",
    "out_of_memory": r"out of memory|lack of memory|MemoryError|can't allocate memory|_ALLOC(ATION)?_FAILED",
    "crash": r"^(crashed with|the process exited with) ",
}
_KIND_BY_PROBE: dict[CheckKind, str] = {
    "exception": r"raised ",
    "non_finite": r"non-finite ",
    "malformed": r"no gradient reaches the input|the [\w -]+ (has shape|has dtype|is on \S+ expected|is a \w+,)",
    "side_effect": r"[^,]* (changed|was overwritten) |two calls on one input returned |memory grew by ",
}
# A probe was labelled "QUANTITY on INPUT", or only "on INPUT" where the check is named after its quantity.
_PROBE_LABEL = re.compile(r"(?:non-finite )?(?:(?P<quantity>.+?) )??on ")
_QUANTITY_BY_LABEL = {
    "value": "value",
    "gradient": "gradient",
    "gradient of the parameters": "gradient of the parameters",
    "tangent": "tangent",
    "derivative by the cotangent": "tangent",
    "Hessian-vector product": "curvature",
}


def complete_case(case: dict[str, Any]) -> dict[str, Any]:
    """Add the kinds to a case's JSON object, if it was written before they existed."""
    if "kind" in case:
        return case
    checks = [_complete_check(check) for check in case.get("checks", ())]
    return case | {"kind": _verdict_kind(case), "checks": checks}


def _verdict_kind(case: dict[str, Any]) -> VerdictKind | None:
    status = case["status"]
    reason = case.get("reason") or ""
    step = case.get("stopped_in") or ""
    if status == "unsupported":
        return "declared_unsupported" if reason.startswith("the implementation declares ") else "refused"
    if status == "skipped":
        if reason == "it uses none of this commit's code":
            return "not_in_commit"
        return _KIND_OF_SKIPPED_BY_STEP.get(step, "device_absent")
    if not step:
        return None
    if step == "lookup":
        return "factory_not_found"
    for kind, pattern in _KIND_BY_REASON.items():
        if re.search(pattern, reason):
            return kind
    return "exception"


def _complete_check(check: dict[str, Any]) -> dict[str, Any]:
    probes = [_complete_check(probe) for probe in check.get("probes", ())]
    return check | {"kind": _check_kind(check), "quantity": _quantity(check), "probes": probes}


def _check_kind(check: dict[str, Any]) -> CheckKind:
    probe = check.get("probe", "")
    if check["status"] == "unsupported":
        return "refusal" if probe.startswith("it refuses ") else "not_run"
    if check["status"] in ("fail", "known"):
        for kind, pattern in _KIND_BY_PROBE.items():
            if re.match(pattern, probe):
                return kind
    return "comparison"


def _quantity(check: dict[str, Any]) -> str:
    label = _PROBE_LABEL.match(check.get("probe", ""))
    if not label:
        return ""
    return _QUANTITY_BY_LABEL.get(label["quantity"] or check.get("name", ""), "")


def with_asv_results(report: Report, results_in_file: ResultsInFile) -> Report:
    """Give each verdict that lacks asv's results those that the file beside its record holds."""
    verdicts = []
    for verdict in report.cases:
        if verdict.asv is None:
            verdict = replace(verdict, asv=results_in_file(verdict.case, verdict.counts))
        verdicts.append(verdict)
    return replace(report, cases=tuple(verdicts))


def add_asv_results(summary: "Summary", results_in_file: ResultsInFile) -> None:
    """Do to a summary, in place, what `with_asv_results` does to a report."""
    for case in summary.cases:
        if case.asv is None:
            # Where a known issue withheld a timing, those releases took it out of the file themselves.
            case.asv = results_in_file(case, case.ran and not case.wrong)


def with_selection(gate: Report, file_name: str) -> Report:
    """Give a gate that lacks a selection the shard in its file's name. Which cases it left out stays unknown."""
    if gate.selections:
        return gate
    named = re.match(r"(\d+)-of-(\d+)", file_name)
    shard = (int(named[1]), int(named[2])) if named else (1, 1)
    return replace(gate, selections=(Selection(gate.suite, shard=shard, created=gate.created),))


def with_suite_path(run: Report, suite: str, case_ids: set[str]) -> Report:
    """Name a suite by its path, in a run without selections, which knew it only by the name of its file."""
    if run.selections:
        return run
    verdicts = []
    for verdict in run.cases:
        if verdict.id in case_ids and Path(verdict.case.suite or "").stem == Path(suite).stem:
            verdict = replace(verdict, case=replace(verdict.case, suite=suite))
        verdicts.append(verdict)
    return replace(run, cases=tuple(verdicts))
