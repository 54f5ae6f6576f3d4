"""A validated suite to its cases."""

import contextlib
import itertools
import math
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from spectrobench.suite import recording, rules, schema
from spectrobench.suite.case import Case, Convention, Implementation, Tolerance
from spectrobench.suite.modes import MODES, Mode
from spectrobench.suite.points import Point, Points, Written, axes_of, go_together, label
from spectrobench.suite.transform import NamedTransform, WrittenChain, WrittenLoss, WrittenReference
from spectrobench.suite.values import BadValue
from spectrobench.suite.version_hash import version_hash
from spectrobench.system import host
from spectrobench.transforms.named import LOSS

MAX_CASES = 10_000
USUAL_RATE = 16000  # where neither a stage, the input nor a recording gives one


def expand(suite: schema.SuiteSection, folder: Path) -> tuple[Case, ...]:
    benchmarks = []
    for name in suite.benchmarks:
        with _inside(suite, name):
            benchmarks.append(_Benchmark(suite, name))
    for benchmark, total in zip(benchmarks, itertools.accumulate(each.size for each in benchmarks)):
        if total > MAX_CASES:
            problem = f"{sum(each.size for each in benchmarks):,} cases; the limit is {MAX_CASES:,}"
            raise BadValue(("benchmarks", benchmark.name), f"{problem}. Shorten some lists.")
    cases: dict[str, Case] = {}
    for benchmark in benchmarks:
        with _inside(suite, benchmark.name):
            for case in benchmark.cases(folder):
                if cases.setdefault(case.id, case) is not case:
                    raise BadValue((), f"two cases are named {case.id}. Rename one.")
    return tuple(cases.values())


@contextlib.contextmanager
def _inside(suite: schema.SuiteSection, name: str) -> Iterator[None]:
    """Places a benchmark's mistakes in the suite. Its input may be the suite's."""
    try:
        yield
    except BadValue as error:
        own, inherited = _input_keys(suite.benchmarks[name]), _input_keys(suite)
        section, key = (*error.location, None, None)[:2]
        if not (section == "input" and inherited and key not in own and (key in inherited or not own)):
            error.location = ("benchmarks", name, *error.location)
        raise


class _Benchmark:
    def __init__(self, suite: schema.SuiteSection, name: str) -> None:
        self.name, own = name, suite.benchmarks[name]
        inherited = {key: getattr(suite, key) for key in schema.Settings.model_fields.keys() - own.model_fields_set}
        self.section = section = own.model_copy(update=inherited)
        self.tolerances = [*suite.tolerances, *own.tolerances]
        self.input = _input(suite, own)
        self.transform = _transform(own, self.input.sample_rate)
        rules.check_benchmark(own, self.input, self.transform.definition)
        self.points = Points(self.transform, own.params)
        default_name, default = self.transform.definition.default
        lacks = ["ranks"] if isinstance(self.transform, WrittenReference) else []  # it need take only batches
        entries = section.implementations or {
            default_name: schema.ImplementationSection(factory=default, unsupported=lacks)
        }
        self.implementations = [_implementation(*entry) for entry in entries.items()]
        self.length_key = "seconds" if self.input.seconds else "samples"
        lengths = self.input.seconds or self.input.samples
        self.shapes: dict[str, list[Any]] = {
            "batch": self.input.batch,
            self.length_key: lengths,
            "threads": section.threads,
        }
        self.others = [*self.shapes.values(), section.devices, section.dtypes, [MODES[name] for name in section.modes]]
        self.size = len(entries) * self.points.count * math.prod(map(len, self.others))

    def cases(self, folder: Path) -> list[Case]:
        clips = recording.find(folder, os.path.expanduser(self.input.file)) if self.input.file is not None else []
        recorded_rate = recording.rate(clips[0]) if clips else None
        points = list(self.points.at(self.input.sample_rate or recorded_rate or USUAL_RATE))
        cases = list(self._product(points))
        for case in cases:
            rules.check_rates(case, self.input.sample_rate, recorded_rate)
            rules.check_case(case, self.length_key)
        heard = recording.read(clips, self.input, [(case.batch, case.samples) for case in cases]) if clips else None
        labels = points[0].labels | {key: label(values[0]) for key, values in self.shapes.items()}
        fixed = {key: text for key, text in labels.items() if key not in cases[0].axes}
        if self.input.sample_rate:
            fixed["input.sample_rate"] = str(self.input.sample_rate)
        if recipe := self.transform.recipe:
            fixed["transform.stages"] = recipe
        # An asv benchmark has one version, so a correction at any of its points starts all their histories anew.
        if corrections := {text for point in points if (text := point.definition.correction(point.keywords))}:
            fixed["transform.corrections"] = ", ".join(sorted(corrections))
        cases = [replace(case, recording=heard) for case in cases]
        return [replace(case, version_hash=version_hash(case, fixed)) for case in cases]

    def _product(self, points: list[Point]) -> Iterator[Case]:
        section, axes = self.section, axes_of(points)
        together = tuple(axes) if go_together(points, axes) else ()
        memory_limit = section.memory_limit * 1e9 if section.memory_limit else host.memory().total
        factors: list[Any] = [self.implementations, points, *self.others]
        for implementation, point, *shape, device, dtype, mode in itertools.product(*factors):
            batch, length, threads = shape
            samples = round(length * point.rate) if self.input.seconds else length
            labels = {key: label(value) for (key, values), value in zip(self.shapes.items(), shape) if len(values) > 1}
            yield Case(
                benchmark=self.name,
                definition=point.definition,
                implementation=implementation,
                keywords=point.keywords,
                axes={name: point.labels[name] for name in axes} | labels,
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
                tolerances=tuple(
                    Tolerance(t.check, t.limit, 10 * t.limit if t.max_limit is None else t.max_limit)
                    for t in self.tolerances
                    if t.device in (None, device, device.partition(":")[0]) and t.dtype in (None, dtype)
                ),
                known_issues=(),
                extra_checks=tuple(section.extra_checks),
                repeats=section.repeats,
                timeout=section.timeout or _default_timeout(batch * samples, mode),
                memory_limit=memory_limit,
                parameter_gradients=section.parameter_gradients,
            )


def _transform(section: schema.BenchmarkSection, input_rate: int | None) -> Written:
    written = section.transform
    if isinstance(written, str):
        return NamedTransform(section)
    if isinstance(written, list):
        return WrittenChain(written, input_rate)
    return WrittenLoss(written, input_rate) if LOSS.name in written else WrittenReference(written)


def _input_keys(settings: schema.Settings) -> dict[str, Any]:
    return settings.input.given if settings.input else {}


def _input(suite: schema.SuiteSection, own: schema.BenchmarkSection) -> schema.InputSection:
    """Key by key, except that a benchmark's `samples` replaces the suite's `seconds`."""
    inherited, given = _input_keys(suite), _input_keys(own)
    if "samples" in given:
        inherited.pop("seconds", None)
    return schema.InputSection.model_construct(**inherited | given)


def _default_timeout(samples: int, mode: Mode) -> float:
    """The slowest check of a correct implementation takes about 4 s for a million samples on one core."""
    return max(mode.timeout, round(20e-6 * samples))


def _implementation(name: str, entry: schema.ImplementationSection) -> Implementation:
    floor, unsupported = entry.floor or schema.FloorSection(), list(entry.unsupported)
    if entry.arrays == "numpy":
        unsupported += ["backward", "cuda", "mps", *(mode.name for mode in MODES.values() if mode.compiles or mode.eps)]
    calling = entry.keywords, entry.layout, entry.select, entry.one_clip, entry.channel_axis, entry.arrays
    declared = tuple(unsupported), floor.add, floor.clamp, entry.takes_log, entry.peak_over
    return Implementation(
        name, str(entry.factory or entry.function), *declared, Convention(not entry.factory, *calling)
    )
