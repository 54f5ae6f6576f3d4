"""Making the cases of a validated suite: one for each combination of a benchmark's lists."""

import contextlib
import hashlib
import itertools
import json
import math
import os
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from spectrobench.suite import recording, rules, schema
from spectrobench.suite.case import CallingConvention, Case, Implementation, Tolerance, join_axes
from spectrobench.suite.kinds import SubjectKind
from spectrobench.suite.modes import MODES, Mode
from spectrobench.suite.params import Point, Points, axes_of, go_together, label
from spectrobench.suite.transform import WrittenReference, reader_for
from spectrobench.suite.values import BadValue, Duration, resolved
from spectrobench.system import host
from spectrobench.transforms.named import STREAM_OF

MAX_CASES = 10_000
DEFAULT_CHUNK = Duration(Fraction(1, 10))
DEFAULT_RATE = 16000  # where neither a stage, the input nor a recording gives one


def expand(suite: schema.SuiteSection, folder: Path) -> tuple[Case, ...]:
    """Return all cases of the suite. The files that it names are looked for in `folder`."""
    benchmarks = []
    for name in suite.benchmarks:
        with _errors_located_in(suite, name):
            benchmarks.append(_Benchmark(suite, name, folder))
    totals = list(itertools.accumulate(benchmark.size for benchmark in benchmarks))
    for benchmark, so_far in zip(benchmarks, totals):
        if so_far > MAX_CASES:
            problem = f"{totals[-1]:,} cases; the limit is {MAX_CASES:,}"
            raise BadValue(("benchmarks", benchmark.name), f"{problem}. Shorten some lists.")
    cases: dict[str, Case] = {}
    for benchmark in benchmarks:
        with _errors_located_in(suite, benchmark.name):
            for case in benchmark.cases():
                if case.id in cases:
                    raise BadValue((), f"two cases are named {case.id}. Rename one.")
                cases[case.id] = case
    return tuple(cases.values())


@contextlib.contextmanager
def _errors_located_in(suite: schema.SuiteSection, name: str) -> Iterator[None]:
    """Complete the location of a mistake, which is raised relative to the benchmark of this name."""
    try:
        yield
    except BadValue as error:
        if not _is_in_the_suites_input(error, suite, suite.benchmarks[name]):
            error.location = ("benchmarks", name, *error.location)
        raise


def _is_in_the_suites_input(error: BadValue, suite: schema.SuiteSection, benchmark: schema.BenchmarkSection) -> bool:
    own, inherited = _input_keys(benchmark), _input_keys(suite)
    if error.location[:1] != ("input",) or not inherited:
        return False
    if not own:
        return True
    return len(error.location) > 1 and error.location[1] in inherited.keys() - own.keys()


class _Benchmark:
    """One benchmark, with the suite-wide settings filled in. Its `size` is known before any case is made."""

    def __init__(self, suite: schema.SuiteSection, name: str, folder: Path) -> None:
        own = suite.benchmarks[name]
        inherited = {key: getattr(suite, key) for key in schema.Settings.model_fields.keys() - own.model_fields_set}
        self.name = name
        self.folder = folder
        self.section = own.model_copy(update=inherited)
        self.tolerances = [*suite.tolerances, *own.tolerances]
        self.input = _merged_input(suite, own)
        self.reader = reader_for(own, self.input.sample_rate, folder)
        rules.check_benchmark(own, self.input, self.reader.definition)
        self.points = Points(self.reader, own.params)
        self.entries = self.section.implementations or self._default_implementation()
        self.length_key = "seconds" if self.input.seconds else "samples"
        has_stream = any(entry.stream for entry in self.entries.values())
        # Other implementations are timed beside each chunk size too, so that every stream has one to compare with.
        self.chunks = self.input.chunk if has_stream and self.input.chunk else [DEFAULT_CHUNK]
        # An id shows each of these only if it has several values.
        self.sizes: dict[str, list[Any]] = {
            "batch": self.input.batch,
            self.length_key: self.input.seconds or self.input.samples,
            "threads": self.section.threads,
        }

    @property
    def size(self) -> int:
        section = self.section
        implementations = sum(math.prod(map(len, (entry.sweep or {}).values())) for entry in self.entries.values())
        lists: list[Any] = [*self.sizes.values(), self.chunks, section.devices, section.dtypes, section.modes]
        return implementations * self.points.count * math.prod(map(len, lists))

    def cases(self) -> list[Case]:
        clips = [] if self.input.file is None else recording.find(self.folder, os.path.expanduser(self.input.file))
        recorded_rate = recording.rate(clips[0]) if clips else None
        points = self.points.at(self.input.sample_rate or recorded_rate or DEFAULT_RATE)
        cases = list(self._product(points))
        for case in cases:
            rules.check_rates(case, self.input.sample_rate, recorded_rate)
            rules.check_case(case, self.length_key)
        if clips:
            audio = recording.read(clips, self.input, [(case.batch, case.samples) for case in cases])
            cases = [replace(case, recording=audio) for case in cases]
        fixed = self._fixed_settings(points, cases[0].axes)
        if digests := sorted({file.digest for case in cases for file in case.array_files}):
            fixed["transform.files"] = " ".join(digests)
        return [replace(case, version_hash=_version_hash(case, fixed | self._fixed_chunk(case))) for case in cases]

    def _fixed_chunk(self, case: Case) -> dict[str, str]:
        """Label a stream's chunk, unless that is an axis. It has no bearing on other implementations' histories."""
        return {"input.chunk": label(self.chunks[0])} if case.chunk and len(self.chunks) == 1 else {}

    def _chunk_in_samples(self, chunk: int | Duration, point: Point, samples: int) -> int:
        size = resolved(chunk, point.rate, location=("input", "chunk"))
        if size > samples and self.input.chunk:
            problem = f"a chunk of {size} samples is longer than the clip of {samples}"
            raise BadValue(("input", "chunk"), f"{problem}. Lower it, or raise `{self.length_key}`.")
        return size

    def _default_implementation(self) -> dict[str, schema.ImplementationSection]:
        default = self.reader.definition.default
        unsupported = ["ranks"] if isinstance(self.reader, WrittenReference) else []  # it need take only batches
        return {default.name: schema.ImplementationSection(factory=default.factory, unsupported=unsupported)}

    def _product(self, points: list[Point]) -> Iterator[Case]:
        section = self.section
        axes = axes_of(points)
        together = tuple(axes) if go_together(points, axes) else ()
        memory_limit = section.memory_limit * 1e9 if section.memory_limit else host.memory().total
        for implementation, point, sizes, chunk, device, dtype, mode in itertools.product(
            [each for name, entry in self.entries.items() for each in _implementations(name, entry, self.folder)],
            points,
            itertools.product(*self.sizes.values()),
            self.chunks,
            section.devices,
            section.dtypes,
            [MODES[name] for name in section.modes],
        ):
            batch, length, threads = sizes
            samples = round(length * point.rate) if self.input.seconds else length
            size_labels = {key: label(value) for key, value in zip(self.sizes, sizes) if len(self.sizes[key]) > 1}
            if len(self.chunks) > 1:
                size_labels["chunk"] = label(chunk)
            chunk_samples = self._chunk_in_samples(chunk, point, samples) if implementation.convention.stream else 0
            calls = samples // chunk_samples if chunk_samples else 1
            calls *= batch if implementation.convention.one_clip and chunk_samples else 1
            yield Case(
                benchmark=self.name,
                definition=point.definition,
                implementation=implementation,
                keywords=point.keywords,
                axes={name: point.labels[name] for name in axes} | size_labels,
                together=together,
                batch=batch,
                samples=samples,
                sample_rate=point.rate,
                ragged=self.input.lengths == "ragged",
                seed=self.input.seed,
                recording=None,
                device=device,
                dtype=dtype,
                mode=mode,
                threads=threads,
                l2_cache=section.l2_cache,
                tolerances=tuple(self._tolerances_for(device, dtype)),
                known_issues=(),
                extra_checks=tuple(section.extra_checks),
                repeats=section.repeats,
                timeout=section.timeout or _default_timeout(batch * samples, calls, mode, implementation.kind),
                memory_limit=memory_limit,
                chunk=chunk_samples,
                parameter_gradients=section.parameter_gradients,
            )

    def _tolerances_for(self, device: str, dtype: str) -> Iterator[Tolerance]:
        device_type = device.partition(":")[0]
        for entry in self.tolerances:
            if entry.device in (None, device, device_type) and entry.dtype in (None, dtype):
                max_limit = 10 * entry.limit if entry.max_limit is None else entry.max_limit
                yield Tolerance(entry.check, entry.limit, max_limit)

    def _fixed_settings(self, points: list[Point], axes: dict[str, str]) -> dict[str, str]:
        """Label the settings that all cases have in common. The values of axes are asv's parameters instead."""
        labels = points[0].labels | {key: label(values[0]) for key, values in self.sizes.items()}
        fixed = {key: text for key, text in labels.items() if key not in axes}
        if self.input.sample_rate:
            fixed["input.sample_rate"] = str(self.input.sample_rate)
        if stages := self.reader.canonical_text:
            fixed["transform.stages"] = stages
        # An asv benchmark has one version, so a correction at any of its points starts all their histories anew.
        corrections = [point.definition.correction(point.keywords) for point in points]
        if any(corrections):
            fixed["transform.corrections"] = ", ".join(sorted({text for text in corrections if text}))
        return fixed


def _input_keys(settings: schema.Settings) -> dict[str, Any]:
    return settings.input.given if settings.input else {}


def _merged_input(suite: schema.SuiteSection, benchmark: schema.BenchmarkSection) -> schema.InputSection:
    """Merge the two inputs key by key, except that a benchmark's `samples` replaces the suite's `seconds`."""
    own, inherited = _input_keys(benchmark), _input_keys(suite)
    if "samples" in own:
        inherited.pop("seconds", None)
    return schema.InputSection.model_construct(**(inherited | own))


def _default_timeout(samples: int, calls: int, mode: Mode, kind: SubjectKind) -> float:
    """The slowest check of a correct implementation takes about 4 s for a million samples on one core.

    For a stream it also takes about 2 s for each thousand calls of the timed pass.
    """
    return max(mode.timeout, kind.timeout, round(20e-6 * samples), round(10e-3 * calls))


def _implementations(name: str, entry: schema.ImplementationSection, folder: Path) -> Iterator[Implementation]:
    """A sweep's settings follow the name as axes do, so that the patterns of `--case` select by either."""
    whole = _implementation(name, entry, folder)
    if not entry.sweep:
        yield whole
        return
    for values in itertools.product(*entry.sweep.values()):
        settings = dict(zip(entry.sweep, values))
        labels = join_axes({key: label(value) for key, value in settings.items()})
        yield replace(whole, name=f"{name}/{labels}", sweep=name, settings=settings)


def _implementation(name: str, entry: schema.ImplementationSection, folder: Path) -> Implementation:
    ((key, source),) = entry.sources.items()
    floor = entry.floor or schema.FloorSection()
    return Implementation(
        name=name,
        source=STREAM_OF.get(source, source) if entry.stream else source,
        unsupported=tuple(entry.unsupported),
        floor_add=floor.add,
        floor_clamp=floor.clamp,
        takes_log=entry.takes_log,
        peak_over=entry.peak_over,
        convention=CallingConvention(
            key=key,
            keywords=entry.keywords,
            call_keywords=entry.call_keywords,
            layout=entry.layout,
            select=entry.select,
            one_clip="flat" if key == "command" else entry.one_clip,
            channel_axis=entry.channel_axis,
            arrays=entry.arrays,
            stream=entry.stream,
        ),
        folder=str(folder.resolve()),
    )


def _version_hash(case: Case, fixed: dict[str, str]) -> str:
    """Return asv's `version` of the case's benchmark. A history continues for as long as it stays the same.

    The hashed text is a stored format. It is spelled out here, so that no renaming elsewhere can cut a user's history.
    """
    log = case.definition.log
    network = case.definition.network
    # These are written only where they are used, so that a suite without them keeps its hashes.
    optional = {
        "input.lengths": "ragged" if case.ragged else "",
        "implementation.stream": "true" if case.chunk else "",
        "parameter_gradients": "true" if case.parameter_gradients else "",
        "params.together": " ".join(sorted(case.together)),
        "implementation.call": _convention_text(case.implementation.convention),
    }
    fixed = fixed | {key: text for key, text in optional.items() if text}
    settings = ", ".join(f"({key!r}, {text!r})" for key, text in sorted(fixed.items()))
    benchmark = [
        repr(case.definition.name),
        f"[{settings}]",
        f"[{', '.join(map(repr, sorted(case.axes)))}]",
        str(case.seed),
        repr(case.recording.digest) if case.recording else "None",
        f"{{'offset': {log.offset!r}, 'floor': {log.floor!r}, 'base': {log.base!r}}}" if log else "None",
        f"({', '.join(map(str, network.widths))})" if network else "()",
        repr(case.l2_cache),
    ]
    text = f"(({', '.join(benchmark)}), {case.implementation.source!r}, {case.dtype!r}, {case.mode.name!r})"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _convention_text(convention: CallingConvention) -> str:
    if convention == CallingConvention():
        return ""
    parts = [
        convention.is_function,
        convention.keywords,
        convention.layout,
        convention.select,
        convention.one_clip,
        convention.channel_axis,
        convention.arrays,
    ]
    if convention.call_keywords:
        parts.append(convention.call_keywords)
    return json.dumps(parts, sort_keys=True, default=repr)
