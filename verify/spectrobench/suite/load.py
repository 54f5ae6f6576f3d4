"""Finding and loading a suite, and what to warn its author about."""

import os
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from spectrobench.errors import SuiteError, one_line
from spectrobench.suite import document, schema, waivers
from spectrobench.suite.case import Case, Suite
from spectrobench.suite.expand import expand
from spectrobench.suite.section import UnknownKey
from spectrobench.suite.values import BadValue


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("spectrobench.configs"))).glob("*.yaml"))}


def load(name: str | Path, recordings: Path | None = None) -> Suite:
    """`name` is a path or a shipped suite. Recordings are looked for beside it, or in `recordings`."""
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
    try:
        section = schema.validate(source.data)
        expanded = expand(section, recordings)
    except UnknownKey as error:
        raise source.error(error.location[:-1], str(error), str(error.location[-1])) from None
    except BadValue as error:
        raise source.error(error.location, str(error)) from None
    gate, project = section.gate or schema.GateSection(), section.project or schema.ProjectSection()
    cases, idle = waivers.attach(section, expanded)
    heard = tuple({Path(file) for case in cases if case.recording for file in case.recording.paths})
    steps, paths = tuple(project.build), tuple(project.paths)
    return Suite(path, source.name, cases, gate.threshold, gate.budget, steps, paths, idle, heard)


def warnings(suite: Suite, cases: Sequence[Case]) -> Iterator[str]:
    """Legal, but probably not what the author wants. `cases` are the selected ones."""
    for entry in suite.idle_entries:
        yield f"{one_line(entry)} matches no case. Correct or remove it."
    uncentred = [case for case in cases if not case.keywords.get("center", True)]
    for benchmark in sorted({case.benchmark for case in uncentred if "pad_mode" in case.keywords}):
        yield f"{benchmark}: pad_mode has no effect where center is false. Remove it, or centre the frames."
    stages = dict.fromkeys((case.benchmark, stage) for case in cases for stage in case.transform.every_stage)
    yield from dict.fromkeys(f"{benchmark}: {warning}" for benchmark, stage in stages for warning in stage.warnings())
    recorded = [(case, case.recording) for case in cases if case.recording]
    yield from dict.fromkeys(f"{case.benchmark}: {remark}" for case, heard in recorded for remark in heard.remarks)
    for benchmark in sorted({case.benchmark for case, heard in recorded if heard.is_looped(case.batch, case.samples)}):
        yield f"{benchmark}: the recording is shorter than batch x samples, so it is looped."
