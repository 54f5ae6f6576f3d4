"""Finding and loading a suite, and what to warn its author about."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from spectrobench.errors import SuiteError, one_line
from spectrobench.suite import document, schema
from spectrobench.suite.case import Case, Suite
from spectrobench.suite.expand import expand
from spectrobench.suite.select import matches


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("spectrobench.configs"))).glob("*.yaml"))}


def load(name: str | Path, recordings: Path | None = None) -> Suite:
    """`name` is a path or a shipped suite. Recordings are looked for beside it, or in `recordings`."""
    path = Path(name) if Path(name).is_file() else shipped().get(str(name))
    if path is None:
        raise SuiteError(f"{name}: no such suite file. Give a path, or one of: {', '.join(shipped())}.")
    try:
        with path.open("rb") as file:
            content = file.read(document.MAX_BYTES + 1)
    except OSError as error:
        raise SuiteError(f"{name}: cannot be read: {error.strerror}.") from None
    return build(document.parse(str(name), content), path.resolve(), recordings or path.parent)


def build(source: document.Document, path: Path | None, recordings: Path) -> Suite:
    section = schema.validate(source)
    gate, project = section.gate or schema.GateSection(), section.project or schema.ProjectSection()
    cases = expand(source, section, recordings)
    scopes = [(None, section), *section.benchmarks.items()]
    idle = tuple(
        issue.case
        for name, scope in scopes
        for issue in scope.known_issues or ()
        if not any(name in (None, case.benchmark) and matches(case.id, issue.case) for case in cases)
    )
    steps, paths = tuple(project.build), tuple(project.paths)
    return Suite(path, source.name, cases, gate.threshold, gate.budget, steps, paths, idle)


def warnings(suite: Suite, cases: Sequence[Case]) -> Iterator[str]:
    """Legal, but probably not what the author wants. `cases` are the selected ones."""
    from spectrobench.oracle.melbank import empty_bands  # here, because suite errors must not wait for NumPy

    for pattern in suite.idle_patterns:
        yield f"the known issue for {one_line(pattern)} matches no case. Correct or remove it."
    banks = {(c.benchmark, p.n_fft, p.n_mels, p.sample_rate, p.f_min, p.f_max, p.mel_scale): p
             for c in cases if c.has_mel for p in [c.params]}  # fmt: skip
    for (benchmark, *_), params in banks.items():
        if empty := empty_bands(params):
            bands = ", ".join(map(str, empty[:12])) + (", ..." if len(empty) > 12 else "")
            yield (
                f"{benchmark}: mel bands {bands} of {params.n_mels} are empty at n_fft {params.n_fft}. "
                "Lower n_mels, or raise n_fft."
            )
    looped = {c.benchmark for c in cases if c.recording and len(c.recording.data) // 4 < c.batch * c.samples}
    for benchmark in sorted(looped):
        yield f"{benchmark}: the recording is shorter than batch x samples, so it is looped."
