"""What asv's regression list gets to see: `relative` wherever it exists, and wall time only before that."""

import copy
import itertools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from spectrobench.suite.case import PASSES
from spectrobench.timing import tracks

THRESHOLD = 0.1  # as a gate's. asv's own 5% lies within what a ratio moves from run to run
_RELATIVE = rf"\.{tracks.PREFIX}({'|'.join(PASSES)}){tracks.RELATIVE}\b"


def publish(original: Callable[..., None], conf: Any, repo: Any, benchmarks: Any, graphs: Any, revisions: Any) -> None:
    conf, seen = copy.copy(conf), copy.copy(graphs)
    seen._graphs = dict(graphs._graphs)
    for path, graph in graphs:
        wall_path = re.sub(_RELATIVE + "$", r".time_\1", path)
        if wall_path != path and wall_path in seen._graphs and "summary" not in graph.params:
            seen._graphs[wall_path] = _until_relative(seen._graphs[wall_path], graph, benchmarks)
    ours = [name for name in benchmarks if re.search(_RELATIVE, name)]
    if not any(re.match(pattern, name) for pattern in conf.regressions_thresholds for name in ours):
        conf.regressions_thresholds = {**conf.regressions_thresholds, f".*{_RELATIVE}": THRESHOLD}
    original(conf, repo, benchmarks, seen, revisions)


def _until_relative(wall: Any, relative: Any, benchmarks: Any) -> Any:
    """Each cell keeps the steps that begin no later than its first `relative`."""
    if not (data := relative.get_data()):
        return wall
    is_there = ~np.isnan(np.array([row[1] for row in data], float).reshape(len(data), -1))
    cells, our_cells = (itertools.product(*benchmarks[each.benchmark_name]["params"]) for each in (wall, relative))
    firsts = {cell: data[column.argmax()][0] for cell, column in zip(our_cells, is_there.T) if column.any()}
    shortened = copy.copy(wall)
    shortened._steps = [
        [step for step in steps if step[0] <= firsts.get(cell, np.inf)] for cell, steps in zip(cells, wall.get_steps())
    ]
    return shortened
