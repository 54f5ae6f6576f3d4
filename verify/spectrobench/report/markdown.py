"""A summary in Markdown, for a pull request."""

import re

from spectrobench.report import failures, streams, tables, wording
from spectrobench.results import Report, Verdict
from spectrobench.results.ranking import Ranking, rankings
from spectrobench.results.speedup import SpeedupSummary

# GitHub refuses a comment of more than 65,536 characters.
MOST_CASES = 100
MOST_ITEMS = 20  # of any other list or table


def render(report: Report) -> str:
    omissions = "; ".join(wording.omissions(report))
    failure_texts = failures.by_cause(wording.to_describe(report))
    blocks = [
        "## Verified, and compared" if wording.is_a_comparison(report) else f"## {wording.decision(report)}",
        _bullets([objection.reason for objection in report.objections]),
        _bullets(report.gaps),
        f"{wording.counts(report)}.",
        f"Left out: {_code_span(omissions)}" if omissions else "",
        f"{wording.tally(report)}." if report.baseline else "",
        _cases(report),
        _streams(report),
        *map(_ranking, rankings(report.cases)[:MOST_ITEMS]),
        *(_sweep(title, table) for title, table in list(tables.sweeps(report.cases).items())[:MOST_ITEMS]),
        *map(_speedups, tables.pairs(report.cases)[:MOST_ITEMS]),
        *map(_code_block, failure_texts[:MOST_ITEMS]),
        _bullets(wording.notes(report)),
        "### Measured on",
        "\n".join(f"- {heading}: {_code_span(text)}" for heading, text in wording.provenance(report).items()),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _cases(report: Report) -> str:
    verdicts = sorted(wording.on_present_devices(report), key=_urgency)
    table = tables.cases(report, verdicts)
    legend = "".join(f"\n- {line}" for line in table.legend)
    return f"{_first_cases(table, MOST_CASES)}\n{legend}".rstrip() if verdicts else ""


def _streams(report: Report) -> str:
    table = tables.of_streams(sorted(report.cases, key=_urgency))
    if not table.rows:
        return ""
    legend = "\n".join(f"- {line}" for line in streams.LEGEND)
    return f"### Streams\n\n{legend}\n\n{_first_cases(table, MOST_ITEMS)}"


def _first_cases(table: tables.Table, most: int) -> str:
    text = _table(table.titles, table.rows[:most])
    if len(table.rows) > most:
        text += f"\n\n{len(table.rows) - most} more cases are in the JSON report."
    return text


def _urgency(verdict: Verdict) -> tuple[bool, bool, bool]:
    """Sort wrong cases first, then slower ones, and skipped ones last, since a long table is cut off."""
    comparison = verdict.comparison
    is_slower = comparison is not None and (comparison.has_slower_pass or comparison.delay_blocks)
    return not verdict.wrong, not is_slower, verdict.status == "skipped"


def _speedups(summary: SpeedupSummary) -> str:
    table = tables.speedups(summary)
    sides = f"{_code_span(summary.implementation)} against {_code_span(summary.against)}"
    rows = table.rows[-MOST_ITEMS:]  # the last row is the mean, which must not be cut off
    return f"### {sides}, in {_code_span(summary.title)}\n\n{_table(table.titles, rows)}"


def _ranking(ranking: Ranking) -> str:
    table = tables.ranking(ranking)
    title = f"All against {_code_span(ranking.against.name)}, in {_code_span(ranking.title)}, {wording.RANKED_BY}"
    return f"### {title}\n\n{_table(table.titles, table.rows[:MOST_ITEMS])}"


def _sweep(title: str, table: tables.Table) -> str:
    """A setting's values are the user's text, but their labels hold no markup."""
    return f"### {_code_span(title)}\n\n{_table(table.titles, table.rows[:MOST_CASES])}"


def _table(titles: list[str], rows: list[list[str]]) -> str:
    """Write a table whose first column holds the user's text. In the others, two tildes would strike out a time."""
    lines = [titles, ["---"] * len(titles)]
    for first, *others in rows:
        lines.append([_code_span(first).replace("|", "\\|"), *(entry.replace("~", "\\~") for entry in others)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _bullets(items: list[str]) -> str:
    lines = [f"- {_code_span(item)}" for item in items[:MOST_ITEMS]]
    if len(items) > MOST_ITEMS:
        lines.append(f"- and {len(items) - MOST_ITEMS} more")
    return "\n".join(lines)


def _code_span(text: str) -> str:
    """Put the user's text in a code span, where no markup, mention or link has any effect."""
    fence = "`" * (1 + _longest_run_of_backticks(text))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _code_block(text: str) -> str:
    fence = "`" * max(3, 1 + _longest_run_of_backticks(text))
    return f"{fence}text\n{text}\n{fence}"


def _longest_run_of_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
