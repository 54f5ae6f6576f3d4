"""This module adjusts asv's graphs while it publishes: which results form a series, its steps, and the regressions.

asv's search for steps is too slow for thousands of cases, and would list changes that are no slowdown.
"""

import contextlib
import copy
import functools
import itertools
import math
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from asv import util
from asv.graph import Graph, _compute_graph_steps
from asv.plugins import regressions
from asv.plugins.regressions import Regressions
from asv.results import Results

from spectrobench.suite.case import PASSES
from spectrobench.timing import definitions

# The RAM that a kernel reports leaves out what it reserves for itself. That moves by kilobytes between boots, and by
# up to a few percent between kernels. Another memory module changes it by far more.
SAME_RAM = 0.05
# asv's search costs 10 ms a series, and keeps only steps of about five standard errors or more. So it is spared for
# a series of at least this many points in which no step reaches this many standard errors.
FLAT_MIN_POINTS = 20
FLAT_SCORE = 3.5
# This is a gate's threshold too. asv's own 5% lies within what a ratio moves from run to run.
RELATIVE_THRESHOLD = 0.1

_RELATIVE_TRACK = rf"\.track_({'|'.join(PASSES)})_relative\b"


def keep_in_one_series(of_one_machine: Iterable[Results]) -> None:
    """asv starts a new series wherever a label differs. So drop the kernel's release, and even out the RAM."""
    sizes: list[int] = []  # oldest first, so that a series keeps its address on the site
    for results in sorted(of_one_machine, key=lambda results: results.date):
        labels = results.params
        if isinstance(labels.get("os"), str):
            labels["os"] = labels["os"].partition(" ")[0]
        if str(labels.get("ram")).isdecimal():
            sizes.append(int(labels["ram"]))
            labels["ram"] = str(next(size for size in sizes if math.isclose(size, sizes[-1], rel_tol=SAME_RAM)))


@contextlib.contextmanager
def adjusted(published: Sequence[Results] = ()) -> Iterator[None]:
    """Inside this block, asv uses our search for steps and our regression list, of the `published` results."""
    replacements = [
        # asv asks for a graph's data three times, each after the last point was added.
        (Graph, "get_data", functools.partialmethod(functools.cache(_get_data), Graph.get_data)),
        (Graph, "detect_steps", functools.partialmethod(_detect_steps, Graph.detect_steps)),
        (Regressions, "publish", functools.partial(_publish_regressions, Regressions.publish)),
        # For the dates in its feed, asv would read the files again, and not see the derived rows.
        (regressions, "iter_results", lambda folder: published),
        # asv spells out a graph's path anew for each point.
        (util, "sanitize_filename", functools.cache(util.sanitize_filename)),
    ]
    with contextlib.ExitStack() as restore:
        for owner, name, replacement in replacements:
            restore.callback(setattr, owner, name, vars(owner)[name])
            setattr(owner, name, replacement)
        yield


def _get_data(graph: Graph, original: Callable[[Graph], list[Any]]) -> list[Any]:
    """Return a graph's revisions with their values and weights, from the first that has a value to the last.

    asv averages the points of each revision, which is slow, and needless where there is only one.
    """
    if graph.scalar_series or any(len(points) != 1 for points in graph.data_points.values()):
        return original(graph)
    data = []
    for revision in sorted(graph.data_points):
        values = [value if value == value else None for value in graph.data_points[revision][0]]  # NaN becomes None
        weights = [weight if weight == weight else None for weight in graph.data_weights[revision][0]]
        data.append((revision, values, weights))
    measured = [index for index, (_, values, _) in enumerate(data) if values.count(None) < len(values)]
    if not measured:
        return []
    last = max(measured[-1], measured[0] + 1)  # like asv, keep the revision after a lone point
    return data[measured[0] : last + 1]


def _detect_steps(graph: Graph, original: Callable[..., None], pool: Any = None) -> None:
    """Find the steps of each series in a graph. A diagnostic track gets only its latest value."""
    if graph.scalar_series:
        original(graph, pool)
        return
    data = graph.get_data()
    is_diagnostic = definitions.is_diagnostic(graph.benchmark_name)
    all_revisions = np.array([row[0] for row in data], int)
    table = np.array([row[1] for row in data], float).reshape(len(data), graph.n_series)
    newest = next(iter(graph.data_points[max(graph.data_points)]), [None] * graph.n_series)
    graph._steps = []
    for index, series in enumerate(table.T):
        is_measured = ~np.isnan(series)
        revisions = all_revisions[is_measured]
        values = series[is_measured]
        if not len(values) or newest[index] is None:  # asv would list a case that failed with its last good value
            steps = []
        elif is_diagnostic:
            steps = [_one_step(revisions[-1:], values[-1:])]
        elif is_flat(values):
            steps = [_one_step(revisions, values)]
        else:
            points = [(revision, row[index], weights[index]) for revision, row, weights in data]
            steps = pool.apply_async(_compute_graph_steps, (points,)) if pool else _compute_graph_steps(points)
        graph._steps.append(steps)


def _one_step(revisions: np.ndarray, values: np.ndarray) -> tuple[int, int, float, float, float]:
    """Describe a whole series as one of asv's steps: its first revision, its end, its level, minimum and error."""
    level = statistics.median(values.tolist())  # quicker than NumPy's for so few
    return int(revisions[0]), int(revisions[-1]) + 1, level, float(values.min()), float(np.abs(values - level).mean())


def is_flat(values: np.ndarray) -> bool:
    """Whether no split of the series separates two means, against its noise from one point to the next."""
    count = len(values)
    if count < FLAT_MIN_POINTS:
        return False
    before_split = np.arange(1, count)
    noise = 1.05 * statistics.median(np.abs(np.diff(values)).tolist())  # a Gaussian noise's standard deviation
    gaps = np.abs(np.cumsum(values - values.mean())[:-1]) * np.sqrt(count / (before_split * (count - before_split)))
    return bool(gaps.max() <= FLAT_SCORE * noise)


def _publish_regressions(
    original: Callable[..., None], conf: Any, repo: Any, benchmarks: Any, graphs: Any, revisions: Any
) -> None:
    """The regression list follows `relative` wherever that exists, and wall time only before that."""
    shown = copy.copy(graphs)
    shown._graphs = dict(graphs._graphs)
    for path, graph in graphs:
        wall_path = re.sub(_RELATIVE_TRACK + "$", r".time_\1", path)
        if wall_path != path and wall_path in shown._graphs and "summary" not in graph.params:
            shown._graphs[wall_path] = _until_relative(shown._graphs[wall_path], graph, benchmarks)
    conf = copy.copy(conf)
    relative_tracks = [name for name in benchmarks if re.search(_RELATIVE_TRACK, name)]
    if not any(re.match(pattern, name) for pattern in conf.regressions_thresholds for name in relative_tracks):
        conf.regressions_thresholds = {**conf.regressions_thresholds, f".*{_RELATIVE_TRACK}": RELATIVE_THRESHOLD}
    original(conf, repo, benchmarks, shown, revisions)


def _until_relative(wall: Graph, relative: Graph, benchmarks: Any) -> Graph:
    """Return a copy of a graph of wall times, in which a series keeps only the steps up to its first `relative`."""

    def combinations(graph: Graph) -> Iterator[tuple[str, ...]]:
        return itertools.product(*benchmarks[graph.benchmark_name]["params"])

    data = relative.get_data()
    if not data:
        return wall
    is_measured = ~np.isnan(np.array([row[1] for row in data], float).reshape(len(data), -1))
    first_revision = {}
    for values, column in zip(combinations(relative), is_measured.T):
        if column.any():
            first_revision[values] = data[column.argmax()][0]
    shortened = copy.copy(wall)
    shortened._steps = []
    for values, steps in zip(combinations(wall), wall.get_steps()):
        shortened._steps.append([step for step in steps if step[0] <= first_revision.get(values, math.inf)])
    return shortened
