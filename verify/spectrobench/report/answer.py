"""The top of the page: a headline, and under it each failure and slowdown with the command that shows it again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from spectrobench.report import failures, wording
from spectrobench.report.overview import Overview
from spectrobench.results import Report, Verdict


@dataclass(frozen=True)
class Problem:
    """What one box says."""

    case_id: str
    machine: str
    place: str  # the label of its run or gate
    lines: Sequence[str]  # the first says what is wrong
    command: str | None
    details: str = ""
    count: int = 1  # of the cases that it stands for


class Answer:
    def __init__(self, overview: Overview) -> None:
        self._overview = overview
        self.failures = list(self._failures())
        self.known_issues = [
            problem
            for run in overview.runs
            for problem in _grouped(
                [each for each in run.report.cases if each.status == "known"], run.report, run.label
            )
        ]
        self.slowdowns = list(self._slower_in_a_gate())
        in_a_gate = {(each.case_id, each.machine) for each in self.slowdowns}
        self.slowdowns += [
            each for each in self._slower_in_the_history() if (each.case_id, each.machine) not in in_a_gate
        ]
        self._is_blocked = any(gate.exit_code for gate in overview.archive.gates)

    @property
    def tone(self) -> str:
        """The CSS class of the headline."""
        return "bad" if self.failures or self._is_blocked else "partial"

    @property
    def headline(self) -> str:
        """There is none if nothing is wrong, since the card of each run then says how much it covers."""
        parts = []
        if failed := sum(problem.count for problem in self.failures):
            runs = self._overview.runs
            is_one_run = len(runs) == 1 and failed == sum(verdict.wrong for verdict in runs[0].report.cases)
            of_one_run = f"{failed} of {len(runs[0].report.cases)} cases" if is_one_run else ""
            parts.append(f"{of_one_run or wording.plural(failed, 'case')} failed")
        if self.slowdowns:
            parts.append(f"{wording.plural(len(self.slowdowns), 'case')} got slower")
        if self._is_blocked:
            parts.append("the release is blocked")
        text = "; ".join(parts)
        return text and f"{'✕' if self.tone == 'bad' else '▲'} {text[0].upper()}{text[1:]}"

    def _failures(self) -> Iterator[Problem]:
        archive = self._overview.archive
        for run in self._overview.runs:
            yield from _grouped([verdict for verdict in run.report.cases if verdict.wrong], run.report, run.label)
        for report in archive.unresolved:
            when = f"It failed at {wording.code(report)}, and did not run since."
            yield from _grouped(report.cases, report, report.machine, when)
        reports = (*archive.latest, *archive.unresolved)
        shown = {(report.machine, verdict.id) for report in reports for verdict in report.cases if verdict.wrong}
        for gate in archive.gates:
            wrong = [verdict for verdict in gate.cases if verdict.wrong and (gate.machine, verdict.id) not in shown]
            shown |= {(gate.machine, verdict.id) for verdict in wrong}
            yield from _grouped(wrong, gate, gate.machine, f"The gate found it at {wording.code(gate)}.")

    def _slower_in_a_gate(self) -> Iterator[Problem]:
        for gate in self._overview.archive.gates:
            for verdict in gate.cases:
                reasons = gate.why_slower(verdict)
                if reasons and gate.baseline:
                    lines = [reason.removeprefix(f"{verdict.id}: ") for reason in reasons]
                    lines.append(
                        f"That is against {gate.baseline.label}, and blocks the release of {wording.code(gate)}."
                    )
                    yield Problem(verdict.id, gate.machine, gate.machine, lines, failures.gate_again(verdict, gate))

    def _slower_in_the_history(self) -> Iterator[Problem]:
        overview = self._overview
        for history in overview.histories:
            run = overview.run_of(history)
            if not (run and history.slowdown and history.status in ("pass", "known")):
                continue
            verdict = next((each for each in run.report.cases if each.id == history.id), None)
            baseline = str(history.runs[history.slowdown.before].commit)[:12]
            command = failures.gate_command(verdict, "--baseline", baseline) if verdict else None
            yield Problem(history.id, history.machine, run.label, [overview.slowdown_in_words(history)], command)


def _grouped(verdicts: Sequence[Verdict], report: Report, place: str, *more: str) -> Iterator[Problem]:
    """Describe failed cases, with one box for all those that have the same cause."""
    for first, *others in failures.grouped(verdicts):
        lines = [*failures.error_and_cause(first), *more]
        if others:
            lines.append(f"The same in {wording.plural(len(others), 'more case')}.")
        details = failures.failure(first, others)
        yield Problem(first.id, report.machine, place, lines, first.links.rerun, details, 1 + len(others))
