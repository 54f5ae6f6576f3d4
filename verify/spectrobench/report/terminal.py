"""The table and summary that a command prints."""

from tabulate import tabulate

from spectrobench.errors import printable
from spectrobench.report import failures, tables, wording
from spectrobench.results import Report, Verdict, speedup
from spectrobench.results.sampling_tasks import Operator
from spectrobench.results.speedup import SpeedupSummary, speedup_summaries

MOST_OPERATORS = 15


def render(report: Report, gate: bool = False) -> str:
    """The decision comes first in a gate's output, and last, nearest the prompt, in all."""
    reasons = [f"  {reason}" for _, reason in report.objections]
    gaps, table = [f"Partial: {gap}." for gap in report.gaps if report.cases], tables.cases(report)
    counts, left_out = wording.counts(report), wording.left_out(report)
    if gate:
        ending = [*gaps, counts, f"{wording.decision(report)} ({wording.tally(report)}){left_out}"]
    else:
        failed = sum(case.wrong for case in report.cases)  # their reasons have just been shown whole
        ending = [*gaps, counts + left_out, *reasons[failed:]]
    blocks = [
        "\n".join([wording.decision(report), *reasons]) if gate else "",
        "\n".join(f"{name + ':':<13}{text}" for name, text in wording.provenance(report).items()),
        _table(list(table.columns), table.rows, table.text_columns) if table.rows else "",
        "relative: forward / backward / both, over a plain torch STFT in turns, with 95% margins"
        if "relative" in table.columns
        else "",
        *map(_standing, speedup_summaries(report.cases)),
        _crossovers(report),
        "\n".join(f"note: {note}" for note in wording.notes(report)),
        *failures.by_cause(case for case in report.cases if case.faulty),
        "\n".join(ending),
    ]
    return "\n".join(map(printable, "\n\n".join(filter(None, blocks)).split("\n")))


def checks(case: Verdict) -> str:
    """All that was asked of one case."""
    rows = [
        [
            c.name,
            c.status,
            *(f"{n:.1e}" if n is not None else "" for n in (c.error, c.limit)),
            (c.probe or c.detail)[:90],
        ]
        for c in case.checks
    ]
    table = tabulate(rows, ["check", "outcome", "error", "limit", "on its worst probe"], disable_numparse=True)
    return "\n".join(map(printable, [f"{case.label}: {case.status}", *(["", *table.split("\n")] if rows else [])]))


def operators(name: str, sides: dict[str, dict[str, Operator]]) -> str:
    """The slowest first. The last column says where the first side loses time."""
    times = {
        key: [side[key].seconds if key in side else 0.0 for side in sides.values()]
        for side in sides.values()
        for key in side
    }
    order = sorted(times, key=lambda key: -max(times[key]))
    shown, rest = order[:MOST_OPERATORS], order[MOST_OPERATORS:]

    def row(title: str, keys: list[str]) -> list[str]:
        totals = [sum(times[key][index] for key in keys) for index in range(len(sides))]
        calls = [sum(side[key].calls for key in keys if key in side) for side in sides.values()]
        cells = [cell for t, n in zip(totals, calls) for cell in ((wording.seconds(t), f"{n:g}") if n else ("-", "-"))]
        more = [("+" if totals[0] > each else "-") + wording.seconds(abs(totals[0] - each)) for each in totals[1:]]
        return [printable(title), *cells, *more]

    rows = [
        *(row(key, [key]) for key in shown),
        *([row(f"{len(rest)} others", rest)] if rest else []),
        row("all", order),
    ]
    headers = ["operator", *(title for side in sides for title in (side, "calls")), *["difference"] * (len(sides) - 1)]
    return f"One {name} call under torch's profiler, which slows small operators:\n\n{_table(headers, rows, 1)}"


def _table(headers: list[str], rows: list[list[str]], text_columns: int) -> str:
    align = ["left"] * text_columns + ["right"] * (len(headers) - text_columns)
    return tabulate(rows, headers, colalign=align, disable_numparse=True)


def _standing(found: SpeedupSummary) -> str:
    table = tables.speedups(found)
    title = f"{found.title}: {found.implementation} against {found.against}, in turns, with 95% intervals"
    return f"{title}\n{_table(list(table.columns), table.rows, table.text_columns)}"


def _crossovers(report: Report) -> str:
    rows = [
        [c.group, c.name, *(str(n or "never") for n in (c.n_fft, c.cpu_threads, c.batch, c.batch_with_copies))]
        for c in speedup.crossovers(speedup.speedups(report.cases))
    ]
    headers = ["sweep", "pass", "n_fft", "CPU threads", "GPU wins from batch", "with copies"]
    return _table(headers, rows, 2) if rows else ""
