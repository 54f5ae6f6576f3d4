"""The archive as the page shows it: runs with their labels, and histories with the names of their commits."""

from dataclasses import dataclass

from spectrobench.report import wording
from spectrobench.results import Report, Verdict
from spectrobench.results.measurements import PASS_TITLES
from spectrobench.results.speedup import times_in_words
from spectrobench.store.archive import Archive
from spectrobench.store.history import CaseHistory, Environment, case_histories
from spectrobench.store.json_report import Summary


@dataclass(frozen=True)
class LatestRun:
    label: str  # its machine, and its environment too if that machine has several
    environment: Environment
    report: Report
    behind: int  # how many newer commits there are
    unresolved: list[tuple[Verdict, Report]]  # earlier failures of cases that have not run since, with their runs


class Overview:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.histories = list(case_histories(archive.history))
        self._environments: dict[str, list[Environment]] = {}
        for machine, environment in dict.fromkeys((each.machine, each.environment) for each in self.histories):
            self._environments.setdefault(machine, []).append(environment)
        self.runs = [self._latest_run(report) for report in archive.latest]
        for report in archive.unresolved:
            of_machine = [run for run in self.runs if run.report.machine == report.machine]
            nearest = sorted(of_machine, key=lambda run: run.environment != _environment_of(report))
            for run in nearest[:1]:
                run.unresolved.extend((verdict, report) for verdict in report.cases)
        self._failures = {
            (report.machine, report.created, verdict.id): verdict
            for report in (*archive.earlier_failures, *archive.unresolved, *archive.latest)
            for verdict in report.cases
            if verdict.wrong
        }

    def _latest_run(self, report: Report) -> LatestRun:
        environment = _environment_of(report)
        others = [_environment_of(other) for other in self.archive.latest if other.machine == report.machine]
        label = ", ".join(filter(None, [report.machine, environment.among(others)]))
        return LatestRun(label, environment, report, self.archive.behind.get(report.commit, 0), [])

    def run_of(self, history: CaseHistory) -> LatestRun | None:
        """Return the latest run in a history's environment, or None if its machine has moved on to another."""
        own = (
            run for run in self.runs if (run.report.machine, run.environment) == (history.machine, history.environment)
        )
        return next(own, None)

    def place_of(self, history: CaseHistory) -> str:
        """Name a history's machine, and its environment too if that machine has had several."""
        environment = history.environment.among(self._environments[history.machine])
        return ", ".join(filter(None, [history.machine, environment]))

    def failure_at(self, history: CaseHistory, index: int) -> Verdict | None:
        """Return the whole verdict of a run that failed, if its record was read."""
        return self._failures.get((history.machine, history.runs[index].created, history.id))

    def commit_in_words(self, run: Summary) -> str:
        """Name the code of a run by its commit, subject and date. Without git, the date is that of the run."""
        commit = None if run.uncommitted else self.archive.commits.get(str(run.commit))
        if not commit:
            return f"{commit_label(run)} (run on {run.created[:10]})"
        return f'{commit_label(run)} "{commit.subject}" ({commit.date})'

    def slowdown_in_words(self, history: CaseHistory) -> str:
        assert history.slowdown
        pass_name, ratio, first, _ = history.slowdown
        commit = self.commit_in_words(history.runs[first])
        return f"slower since {commit}: {PASS_TITLES[pass_name]} is {times_in_words(ratio)}"

    def failure_in_words(self, history: CaseHistory, indices: list[int]) -> str:
        text = f"failed at {self.commit_in_words(history.runs[indices[0]])}"
        if len(indices) > 1:
            later = wording.plural(len(indices) - 1, "later run")
            text += f", and in {later}, up to {commit_label(history.runs[indices[-1]])}"
        return text


def commit_label(run: Summary) -> str:
    return "uncommitted" if run.uncommitted else str(run.commit)[:7]


def _environment_of(report: Report) -> Environment:
    return Environment.of(report.environment, report.cases[0].case.variables if report.cases else "")
