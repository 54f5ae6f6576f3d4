"""asv's search for steps, made quick enough for thousands of cases, and blind to what is no regression."""

import contextlib
import functools
import gc
from collections.abc import Iterator
from typing import Any

import numpy as np
from asv.graph import Graph, _compute_graph_steps
from asv.plugins.regressions import Regressions

from spectrobench.timing import regressions, tracks

# asv's step search costs 10 ms a series, and keeps only steps of about five standard errors or more.
FLAT_SCORE, FLAT_MIN_POINTS = 3.5, 20


@contextlib.contextmanager
def quickly() -> Iterator[None]:
    """With our search for steps and our regression list. The collector is off: it would keep rescanning all results."""
    get_data, detect_steps, publish = Graph.get_data, Graph.detect_steps, vars(Regressions)["publish"]
    Graph.get_data = functools.cache(get_data)  # asv asks three times, each after the last point was added
    Regressions.publish = functools.partial(regressions.publish, Regressions.publish)
    Graph.detect_steps = lambda graph, pool=None: (detect_steps if graph.scalar_series else _detect)(graph, pool)
    gc.disable()
    try:
        yield
    finally:
        Graph.get_data, Graph.detect_steps, Regressions.publish = get_data, detect_steps, publish
        gc.enable()


def _detect(graph: Graph, pool: Any) -> None:
    """Steps are (first revision, end, level, minimum, error). A diagnostic track gets only its latest value."""
    data, diagnostic = graph.get_data(), tracks.is_diagnostic(graph.benchmark_name)
    revisions = np.array([row[0] for row in data], int)
    table = np.array([row[1] for row in data], float).reshape(len(data), graph.n_series)
    newest = next(iter(graph.data_points[max(graph.data_points)]), [None] * graph.n_series)
    graph._steps = []
    for index, series in enumerate(table.T):
        x, y = revisions[~np.isnan(series)], series[~np.isnan(series)]
        if diagnostic:
            x, y = x[-1:], y[-1:]
        if not len(y) or newest[index] is None:  # asv would list a failed cell with its last good value
            graph._steps.append([])
        elif diagnostic or is_flat(y):
            level = float(np.median(y))
            graph._steps.append([(int(x[0]), int(x[-1]) + 1, level, float(y.min()), float(np.abs(y - level).mean()))])
        else:
            points = [(revision, values[index], weights[index]) for revision, values, weights in data]
            graph._steps.append(
                pool.apply_async(_compute_graph_steps, (points,)) if pool else _compute_graph_steps(points)
            )


def is_flat(y: np.ndarray) -> bool:
    """Whether no split of the series separates two means, against its noise from one point to the next."""
    if len(y) < FLAT_MIN_POINTS:
        return False
    left = np.arange(1, len(y))
    noise = 1.05 * np.median(np.abs(np.diff(y)))  # a Gaussian's standard deviation
    gaps = np.abs(np.cumsum(y - y.mean())[:-1]) * np.sqrt(len(y) / (left * (len(y) - left)))
    return bool(gaps.max() <= FLAT_SCORE * noise)
