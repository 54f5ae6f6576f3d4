"""Reading a benchmark's `params`. A point is one combination of their values."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any
from urllib.parse import quote

from spectrobench.suite import schema
from spectrobench.suite.case import digest
from spectrobench.suite.fields import Section, UnknownKey, both_names, nearest
from spectrobench.suite.transform import TransformReader
from spectrobench.suite.values import BadValue, Location
from spectrobench.transforms.named import Definition
from spectrobench.transforms.params import KeyPath, Naming, Params

MAX_LABEL = 60  # characters
MAX_NAMES = 64
OTHER_AXES = ("batch", "samples", "seconds", "threads", "device", "params")


@dataclass(frozen=True)
class Point:
    definition: Definition
    keywords: dict[str, Any]  # under our names
    rate: int
    labels: dict[str, str]  # for each parameter, its value as an id would show it


@dataclass(frozen=True)
class _Grid:
    """One mapping under `params`."""

    location: Location
    values: dict[str, list[Any]]  # under our names
    naming: Naming


class Points:
    """`params` is one mapping, or a list of them. Each mapping gives every combination of the values in its lists."""

    def __init__(self, reader: TransformReader, params: Any) -> None:
        self._reader = reader
        if not isinstance(params, list):
            self._grids = [self._read_grid(params, ("params",))]
        elif params:
            self._grids = [self._read_grid(mapping, ("params", index)) for index, mapping in enumerate(params)]
        else:
            raise BadValue(("params",), "the list is empty. Remove it, or add a mapping.")
        self._names = list(dict.fromkeys(name for grid in self._grids for name in grid.values))
        if len(self._names) > MAX_NAMES:
            problem = f"{len(self._names):,} names; the limit is {MAX_NAMES}"
            raise BadValue(("params",), f"{problem}. Move some to `keywords`.")
        self.count = sum(math.prod(map(len, grid.values.values())) for grid in self._grids)

    def at(self, default_rate: int) -> list[Point]:
        """List the points. The sample rate is this one, unless the transform sets its own."""
        points = []
        for grid in self._grids:
            with _errors_in_the_suites_names(grid.naming, grid.location):
                for values in itertools.product(*grid.values.values()):
                    points.append(self._point(grid, dict(zip(grid.values, values)), default_rate))
        return points

    def _read_grid(self, data: Any, location: Location) -> _Grid:
        params = self._reader.definition.params
        if params:  # the parameters of a chain or reference are the user's own, and may be anything
            _refuse_empty_lists(data, location)
        mapping, naming = _under_our_names(params, data, location)
        with _errors_in_the_suites_names(naming, location):
            return _Grid(location, self._reader.axes(mapping, location), naming)

    def _point(self, grid: _Grid, written: dict[str, Any], default_rate: int) -> Point:
        reader = self._reader
        # Durations depend on the sample rate, which is itself a keyword, so the keywords are worked out twice.
        keywords = schema.in_samples(written, default_rate, reader.default_n_fft, grid.location)
        rate = reader.rate(keywords, default_rate)
        keywords = schema.in_samples(written, rate, reader.default_n_fft, grid.location)
        definition = replace(reader.define(keywords, rate, grid.location), naming=grid.naming)

        labels = {_axis_name(name): label(written.get(name, "default")) for name in self._names}
        n_fft = written.get("n_fft")
        if not isinstance(n_fft, int):
            n_fft = definition.supplied(keywords).n_fft
        if n_fft:  # it comes first, and always in samples
            labels.pop("n_fft", None)
            labels = {"n_fft": str(n_fft)} | labels
        return Point(definition, keywords, rate, labels)


def _refuse_empty_lists(value: Any, location: Location) -> None:
    if isinstance(value, dict):
        for key, each in value.items():
            _refuse_empty_lists(each, (*location, key))
    elif isinstance(value, list | tuple):
        if not value:
            raise BadValue(location, "the list is empty. Give at least one value, or remove it.")
        for index, each in enumerate(value):
            _refuse_empty_lists(each, (*location, index))


def axes_of(points: list[Point]) -> list[str]:
    """Return the parameters that an id shows: n_fft, and any other that varies."""
    return [name for name in points[0].labels if name == "n_fft" or _count_values(points, name) > 1]


def go_together(points: list[Point], axes: list[str]) -> bool:
    """Whether only some combinations of these axes occur."""
    return math.prod(_count_values(points, name) for name in axes) > len(points)


def _count_values(points: list[Point], name: str) -> int:
    return len({point.labels[name] for point in points})


def _axis_name(name: str) -> str:
    return f"params_{name}" if name in OTHER_AXES else name


def label(value: Any) -> str:
    """Write a value for ids, links and asv's pages, without any character that has a special meaning there."""
    text = quote(_text(value), safe="+:")
    return text if len(text) <= MAX_LABEL else f"{text[: MAX_LABEL - 9]}~{digest(text)[:8]}"


def _text(value: Any) -> str:
    if isinstance(value, schema.FractionOfNFft):
        return f"{_text(value.n_fft_ratio)}n"
    if isinstance(value, Section | dict):
        options = value.given if isinstance(value, Section) else value
        return "+".join(f"{key}:{_text(option)}" for key, option in options.items()) or "default"
    if isinstance(value, list):
        return "+".join(map(_text, value)) or "empty"
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")


# A suite may use a library's own names, such as HiFi-GAN's `num_mels` or torchaudio's `melkwargs`.


def _under_our_names(params: type[Params] | None, data: Any, location: Location) -> tuple[Any, Naming]:
    """Return the mapping with our names for its keys, and the way back to the suite's."""
    if not (params and params.library_names and isinstance(data, dict)):
        return data, Naming()
    library = params.library_names
    ours = {key.name for key in fields(params)}  # type: ignore[arg-type]
    inner_mappings = {path[0] for path in library if len(path) > 1}
    # A name that we have too, such as `center`, does not show whose names are meant.
    uses_library_names = any(path[0] in data and path[0] not in ours for path in library)
    known: dict[KeyPath, str] = {(name,): key for name, key in schema.params_section(params).accepted_keys().items()}
    known = known | library if uses_library_names else library | known

    values: dict[str, Any] = {}
    written: dict[str, KeyPath] = {}
    for path, value in _flattened(data, inner_mappings, location):
        if path not in known:
            raise _unknown_key(path, known, location)
        key = known[path]
        if key in written:
            raise BadValue((*location, *path), both_names(".".join(written[key]), ".".join(path)))
        values[key] = value
        written[key] = path
    if not uses_library_names:
        return values, Naming()

    paths: dict[str, KeyPath] = {}
    for path, key in library.items():
        if key not in written:  # it gets the library's first name for it, in case a sibling or advice needs one
            paths.setdefault(key, path)
        elif written[key] == path:
            paths[key] = path
    return values, Naming(paths, {name: data[name] for name in data if name in inner_mappings and not data[name]})


def _flattened(data: dict[str, Any], inner_mappings: set[str], location: Location) -> Iterator[tuple[KeyPath, Any]]:
    for name, value in data.items():
        if name not in inner_mappings:
            yield (name,), value
        elif isinstance(value, dict):
            for inner, each in value.items():
                yield (name, inner), each
        elif value is not None:
            raise BadValue((*location, name), "should be one mapping of keys to values. A list inside it is an axis.")


def _unknown_key(path: KeyPath, known: dict[KeyPath, str], location: Location) -> UnknownKey:
    *outer, name = path
    neighbours = dict.fromkeys(other[len(outer)] for other in known if list(other[: len(outer)]) == outer)
    return UnknownKey((*location, *path), nearest(name, neighbours))


@contextlib.contextmanager
def _errors_in_the_suites_names(naming: Naming, location: Location) -> Iterator[None]:
    """Restate a mistake in the mapping at `location` with the names that the suite uses."""
    try:
        yield
    except BadValue as error:
        if not naming.paths or len(error.location) <= len(location):
            raise
        key, *inner = error.location[len(location) :]
        problem = re.sub(r"\w+", lambda word: naming.path(word[0])[-1], str(error))
        raise BadValue((*location, *naming.path(str(key)), *inner), problem) from None
