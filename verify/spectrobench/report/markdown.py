"""A summary for a pull request."""

import re

from spectrobench.report import failures, tables, wording
from spectrobench.results import Report
from spectrobench.results.speedup import SpeedupSummary, speedup_summaries

MAX_ITEMS = 100  # GitHub refuses a comment of more than 65,536 characters


def render(report: Report) -> str:
    cases = tables.cases(report)
    headers, rows = list(cases.columns), cases.rows
    rows.sort(key=lambda row: (row[1] not in ("fail", "error"), row[2] != "slower", row[1] == "skipped"))
    table = [headers, ["---"] * len(headers)]
    table += [
        [_code(row[0]).replace("|", "\\|"), *(cell.replace("~", "\\~") for cell in row[1:])] for row in rows[:MAX_ITEMS]
    ]
    told = failures.by_cause(case for case in report.cases if case.faulty)
    is_a_comparison = report.command == "compare" and not report.exit_code
    blocks = [
        "## Verified, and compared" if is_a_comparison else f"## {wording.decision(report)}",
        _bullets([reason for _, reason in report.objections]),
        _bullets(report.gaps),
        wording.counts(report) + ".",
        f"Left out: {_code(left_out)}" if (left_out := wording.left_out(report).removeprefix("; ")) else "",
        wording.tally(report) + "." if report.baseline else "",
        "\n".join(f"| {' | '.join(row)} |" for row in table) if rows else "",
        f"{len(rows) - MAX_ITEMS} more cases are in the JSON report." if len(rows) > MAX_ITEMS else "",
        "Ratios are candidate time over baseline time, with confidence intervals." if report.baseline else "",
        *map(_standing, speedup_summaries(report.cases)[: MAX_ITEMS // 5]),
        *(_fenced(failure) for failure in told[: MAX_ITEMS // 5]),
        _bullets(wording.notes(report)),
        "### Measured on",
        "\n".join(f"- {name}: {_code(text)}" for name, text in wording.provenance(report).items()),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _standing(found: SpeedupSummary) -> str:
    table = tables.speedups(found)
    rows = [[_code(first).replace("|", "\\|"), *others] for first, *others in table.rows[-MAX_ITEMS // 5 :]]
    lines = [f"| {' | '.join(row)} |" for row in [list(table.columns), ["---"] * len(table.columns), *rows]]
    title = f"{_code(found.implementation)} against {_code(found.against)}, in {_code(found.title)}"
    return "\n".join([f"### {title}", "", *lines])


def _bullets(items: list[str]) -> str:
    shown = [f"- {_code(item)}" for item in items[: MAX_ITEMS // 5]]
    if hidden := len(items) - len(shown):
        shown.append(f"- and {hidden} more")
    return "\n".join(shown)


def _code(text: str) -> str:
    """Users' text goes in a code span, where no markup, mention or link is live."""
    fence = "`" * (1 + _longest_fence(text))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _fenced(text: str) -> str:
    fence = "`" * max(3, 1 + _longest_fence(text))
    return f"{fence}text\n{text}\n{fence}"


def _longest_fence(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
