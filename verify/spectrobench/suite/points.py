"""A benchmark's `params`, as the points that they span."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from spectrobench.suite import keys
from spectrobench.suite.case import digest
from spectrobench.suite.library_names import errors_in_the_suites_names, under_our_names
from spectrobench.suite.section import Section
from spectrobench.suite.transform import NamedTransform, WrittenChain, WrittenLoss, WrittenReference
from spectrobench.suite.values import BadValue, Location
from spectrobench.transforms.named import Definition
from spectrobench.transforms.params import Naming

MAX_LABEL, MAX_NAMES = 60, 64
OTHER_AXES = ("batch", "samples", "seconds", "threads", "device", "params")

Written = NamedTransform | WrittenChain | WrittenLoss | WrittenReference


@dataclass(frozen=True)
class Point:
    definition: Definition
    keywords: dict[str, Any]
    rate: int
    labels: dict[str, str]


class Points:
    """`params` is one mapping, or a list of them. Within each, a list is an axis."""

    def __init__(self, transform: Written, params: Any) -> None:
        places: dict[Location, Any] = {("params",): params}
        if isinstance(params, list):
            places = {("params", index): mapping for index, mapping in enumerate(params)}
        if not places:
            raise BadValue(("params",), "the list is empty. Remove it, or add a mapping.")
        self._transform = transform
        self._grids: dict[Location, dict[str, list[Any]]] = {}
        self._namings: dict[Location, Naming] = {}
        for location, written in places.items():
            if transform.definition.params:  # those of a chain or reference are the user's own, and may be anything
                _refuse_empty_lists(written, location)
            mapping, self._namings[location] = under_our_names(transform.definition.params, written, location)
            with errors_in_the_suites_names(self._namings[location], location):
                self._grids[location] = transform.axes(mapping, location)
        self._names = list(dict.fromkeys(name for grid in self._grids.values() for name in grid))
        if len(self._names) > MAX_NAMES:
            raise BadValue(
                ("params",), f"{len(self._names):,} names; the limit is {MAX_NAMES}. Move some to `keywords`."
            )
        self.count = sum(math.prod(map(len, grid.values())) for grid in self._grids.values())

    def at(self, usual_rate: int) -> Iterator[Point]:
        for location, grid in self._grids.items():
            for values in itertools.product(*grid.values()):
                with errors_in_the_suites_names(self._namings[location], location):
                    point = self._point(dict(zip(grid, values)), usual_rate, location)
                yield point

    def _point(self, written: dict[str, Any], rate: int, location: Location) -> Point:
        transform = self._transform
        rate = transform.rate(keys.keywords(written, rate, transform.usual_n_fft, location), rate)
        keywords = keys.keywords(written, rate, transform.usual_n_fft, location)
        definition = replace(transform.define(keywords, rate, location), naming=self._namings[location])
        labels = {_axis(name): label(written.get(name, "default")) for name in self._names}
        n_fft = written.get("n_fft")
        if not isinstance(n_fft, int):
            n_fft = definition.supplied(keywords).n_fft
        if n_fft:
            labels = {"n_fft": ""} | labels | {"n_fft": str(n_fft)}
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
    """n_fft, and whatever else varies."""
    return [name for name in points[0].labels if name == "n_fft" or len(_labels(points, name)) > 1]


def go_together(points: list[Point], axes: list[str]) -> bool:
    """Whether only some combinations of these axes occur."""
    return math.prod(len(_labels(points, name)) for name in axes) > len(points)


def _labels(points: list[Point], name: str) -> set[str]:
    return {point.labels[name] for point in points}


def _axis(name: str) -> str:
    return f"params_{name}" if name in OTHER_AXES else name


def label(value: Any) -> str:
    """It stands in ids, links and asv's pages, so it holds nothing that they would read as theirs."""
    text = quote(_text(value), safe="+:")
    return text if len(text) <= MAX_LABEL else f"{text[: MAX_LABEL - 9]}~{digest(text)[:8]}"


def _text(value: Any) -> str:
    if isinstance(value, keys.ShareOfNFft):
        return f"{_text(value.n_fft_ratio)}n"
    if isinstance(value, Section | dict):
        options = value.given if isinstance(value, Section) else value
        return "+".join(f"{key}:{_text(option)}" for key, option in options.items()) or "default"
    if isinstance(value, list):
        return "+".join(map(_text, value)) or "empty"
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")
