"""Finding and loading a suite, and what to warn its author about."""

import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from spectrobench.errors import SuiteError, one_line
from spectrobench.suite import document, schema
from spectrobench.suite.array_files import path_of
from spectrobench.suite.case import Case, KnownIssue, Suite
from spectrobench.suite.expand import expand
from spectrobench.suite.fields import UnknownKey
from spectrobench.suite.select import matching
from spectrobench.suite.values import BadValue


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("spectrobench.configs"))).glob("*.yaml"))}


def load(name: str | Path, recordings: Path | None = None) -> Suite:
    """Load a suite by its path or shipped name. Recordings are looked for beside it, unless a folder is given."""
    path = Path(name) if os.path.isfile(name) else shipped().get(str(name))
    if path is None:
        raise SuiteError(f"{name}: no such suite file. Give a path, or one of: {', '.join(shipped())}.")
    try:
        with path.open("rb") as file:
            content = file.read(document.MAX_BYTES + 1)
    except OSError as error:
        raise SuiteError(f"{name}: cannot be read: {error.strerror}.") from None
    return build(document.parse(str(name), content), path.resolve(), recordings or path.parent)


def build(source: document.Document, path: Path | None, recordings: Path) -> Suite:
    """Make a suite of parsed data. `path` is None if the data comes from no file."""
    try:
        section = schema.validate(source.data)
        expanded = expand(section, recordings)
    except UnknownKey as error:
        raise source.error(error.location[:-1], str(error), str(error.location[-1])) from None
    except BadValue as error:
        raise source.error(error.location, str(error)) from None
    gate = section.gate or schema.GateSection()
    project = section.project or schema.ProjectSection()
    cases, idle_entries = _with_waivers(section, expanded)
    return Suite(
        path=path,
        name=source.name,
        cases=cases,
        threshold=gate.threshold,
        budget=gate.budget,
        build=tuple(project.build),
        paths=tuple(project.paths),
        idle_entries=idle_entries,
        data_files=tuple(
            {Path(file) for case in cases if case.recording for file in case.recording.paths}
            | {path_of(recordings, file.name) for case in cases for file in case.array_files}
        ),
    )


def _with_waivers(section: schema.SuiteSection, cases: Sequence[Case]) -> tuple[tuple[Case, ...], tuple[str, ...]]:
    """Attach known issues and `gate.accept` entries. Return the cases, and the entries that match none of them."""
    by_id = {case.id: case for case in cases}
    ids_by_benchmark: dict[str | None, list[str]] = {None: list(by_id)}  # None stands for the whole suite
    for case_id, case in by_id.items():
        ids_by_benchmark.setdefault(case.benchmark, []).append(case_id)
    idle_entries = []

    @functools.cache  # a suite may repeat one pattern many times
    def matched(benchmark: str | None, pattern: str, kind: str) -> list[str]:
        ids = matching(ids_by_benchmark[benchmark], pattern)
        if not ids:
            idle_entries.append(f"the {kind} for {pattern}")
        return ids

    known: dict[str, list[KnownIssue]] = {case_id: [] for case_id in by_id}
    for benchmark, settings in [(None, section), *section.benchmarks.items()]:
        for entry in settings.known_issues or ():
            issue = KnownIssue(tuple(entry.check), entry.reason, tuple(entry.probe))
            for case_id in matched(benchmark, entry.case, "known issue"):
                known[case_id].append(issue)
    accepted: dict[str, str] = {}
    if section.gate and section.gate.accept:
        for acceptance in section.gate.accept:
            accepted |= dict.fromkeys(matched(None, acceptance.case, "gate.accept entry"), acceptance.reason)
    waived = [
        replace(case, known_issues=tuple(known[case_id]), accepted=accepted.get(case_id))
        for case_id, case in by_id.items()
    ]
    return tuple(waived), tuple(idle_entries)


def warnings(suite: Suite, cases: Sequence[Case]) -> Iterator[str]:
    """Describe what is legal, but probably not what the author wants. `cases` are the selected ones."""
    for entry in suite.idle_entries:
        yield f"{one_line(entry)} matches no case. Correct or remove it."

    uncentred = [case for case in cases if not case.keywords.get("center", True)]
    for benchmark in sorted({case.benchmark for case in uncentred if "pad_mode" in case.keywords}):
        yield f"{benchmark}: pad_mode has no effect where center is false. Remove it, or centre the frames."

    # Many cases have the same stages and recording, so `dict.fromkeys` drops the repeats.
    stages = dict.fromkeys((case.benchmark, stage) for case in cases for stage in case.transform.every_stage)
    yield from dict.fromkeys(f"{benchmark}: {warning}" for benchmark, stage in stages for warning in stage.warnings())

    recorded = [(case, case.recording) for case in cases if case.recording]
    yield from dict.fromkeys(f"{case.benchmark}: {remark}" for case, audio in recorded for remark in audio.remarks)
    looped = {case.benchmark for case, audio in recorded if audio.is_looped(case.batch, case.samples)}
    for benchmark in sorted(looped):
        yield f"{benchmark}: the recording is shorter than batch x samples, so it is looped."
