"""What the commands print: a run's tables and summary, one case's checks, and a profile."""

from collections.abc import Sequence

from tabulate import tabulate

from spectrobench.errors import Exit, printable
from spectrobench.report import failures, streams, tables, wording
from spectrobench.results import Report, Verdict, speedup
from spectrobench.results.measurements import PASS_TITLES
from spectrobench.results.messages import Operator
from spectrobench.results.speedup import SpeedupSummary
from spectrobench.suite.checks import CHECKS

MOST_OPERATORS = 15  # rows of a profile. The other operators are added up in one row
PROBE_WIDTH = 90  # characters of a probe's label in the table of checks


def render(report: Report, gate: bool = False) -> str:
    """Return the text of a whole run. Its summary comes last, nearest the prompt, and a gate's comes first as well."""
    verdicts = wording.on_present_devices(report)
    table = tables.cases(report, verdicts)
    blocks = [
        _decision_with_reasons(report) if gate else "",
        "\n".join(f"{heading + ':':<13}{text}" for heading, text in wording.provenance(report).items()),
        _aligned(table.titles, table.rows, table.text_columns) if verdicts else "",
        "\n".join(table.legend) if verdicts else "",
        _streams(verdicts),
        *map(_speedups, tables.pairs(report.cases)),
        *(_titled(title, table) for title, table in tables.titled_rankings(report.cases).items()),
        *(_titled(title, table) for title, table in tables.sweeps(report.cases).items()),
        _crossovers(report),
        _notes(report),
        *failures.by_cause(wording.to_describe(report)),
        _commands_to_time_again(report),
        _summary(report, gate),
    ]
    return _printable_lines("\n\n".join(filter(None, blocks)))


def _decision_with_reasons(report: Report) -> str:
    return "\n".join([wording.decision(report), *(f"  {each.reason}" for each in report.objections)])


def _summary(report: Report, gate: bool) -> str:
    lines = [f"Partial: {gap}." for gap in report.gaps] if report.cases else []
    if gate:
        lines.append(wording.counts(report))
        lines.append(f"{wording.decision(report)} ({wording.tally(report)}){wording.left_out(report)}")
    else:
        lines.append(wording.counts(report) + wording.left_out(report))
        # The wrong cases have just been described in full.
        lines += [f"  {each.reason}" for each in report.objections if each.code != Exit.WRONG]
    return "\n".join(lines)


def _notes(report: Report) -> str:
    notes = "\n".join(f"note: {note}" for note in wording.notes(report))
    questions = "\n".join(failures.questions(wording.checks_in_notes(report)))
    return f"{notes}\n\n{questions}".rstrip()


def _commands_to_time_again(report: Report) -> str:
    slower = filter(report.why_slower, report.cases)
    commands = filter(None, (failures.gate_again(verdict, report) for verdict in slower))
    return "\n".join(f"rerun: {command}" for command in commands)


def _streams(verdicts: Sequence[Verdict]) -> str:
    table = tables.of_streams(verdicts)
    if not table.rows:
        return ""
    return "\n".join([_aligned(table.titles, table.rows, table.text_columns), "", *streams.LEGEND])


def _speedups(summary: SpeedupSummary) -> str:
    title = f"{summary.title}: {summary.implementation} against {summary.against}, with 95% confidence intervals"
    return _titled(title, tables.speedups(summary))


def _titled(title: str, table: tables.Table) -> str:
    return f"{title}\n{_aligned(table.titles, table.rows, table.text_columns)}"


def _crossovers(report: Report) -> str:
    rows = []
    for each in speedup.crossovers(speedup.speedups(report.cases)):
        figures = [each.n_fft, each.cpu_threads, each.batch, each.batch_with_copies]
        rows.append([each.group, PASS_TITLES[each.name], *(str(figure or "never") for figure in figures)])
    titles = ["cases", "pass", "n_fft", "CPU threads", "GPU wins from batch", "with copies"]
    return _aligned(titles, rows, text_columns=2) if rows else ""


def checks(verdict: Verdict) -> str:
    """Return a table of all the checks of one case."""
    heading = printable(f"{verdict.label}: {verdict.status}")
    if not verdict.checks:
        return heading
    rows = []
    for check in verdict.checks:
        figures = ["" if figure is None else f"{figure:.1e}" for figure in (check.error, check.limit)]
        rows.append([check.name, check.status, *figures, (check.probe or check.detail)[:PROBE_WIDTH]])
        rows[-1].append(CHECKS[check.name].asks)
    titles = ["check", "outcome", "relative error", "limit", "on the input that did worst", "the check asks"]
    table = tabulate(rows, titles, disable_numparse=True)
    return f"{heading}\n\n{_printable_lines(table)}"


def operators(pass_name: str, sides: dict[str, dict[str, Operator]]) -> str:
    """Return a profile, slowest operator first. `sides` holds the operators of each implementation by their names.

    The last column says where the first side loses time.
    """
    profiles = list(sides.values())
    longest: dict[str, float] = {}
    for profile in profiles:
        for name, operator in profile.items():
            longest[name] = max(operator.seconds, longest.get(name, 0.0))
    names = sorted(longest, key=lambda name: -longest[name])
    rows = [_operator_row(name, [name], profiles) for name in names[:MOST_OPERATORS]]
    rest = names[MOST_OPERATORS:]
    if rest:
        rows.append(_operator_row(f"{len(rest)} others", rest, profiles))
    rows.append(_operator_row("all", names, profiles))
    titles = ["operator"]
    for side in sides:
        titles += [side, "calls"]
    titles += ["difference"] * (len(sides) - 1)
    table = _aligned(titles, rows, text_columns=1)
    return f"One {pass_name} call under torch's profiler, which slows small operators:\n\n{table}"


def _operator_row(title: str, names: list[str], profiles: list[dict[str, Operator]]) -> list[str]:
    """Add up the named operators for each side, and give the first side's difference from each other one."""
    row = [printable(title)]
    totals = []
    for profile in profiles:
        present = [profile[name] for name in names if name in profile]
        calls = sum(operator.calls for operator in present)
        totals.append(sum(operator.seconds for operator in present))
        row += [wording.seconds(totals[-1]), f"{calls:g}"] if calls else ["-", "-"]
    first, *others = totals
    return row + [("+" if first > other else "-") + wording.seconds(abs(first - other)) for other in others]


def _aligned(titles: Sequence[str], rows: list[list[str]], text_columns: int) -> str:
    alignment = ["left"] * text_columns + ["right"] * (len(titles) - text_columns)
    return tabulate(rows, titles, colalign=alignment, disable_numparse=True)


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
