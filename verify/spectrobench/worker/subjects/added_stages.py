"""Stages in torch, for those that a transform adds after the implementation.

Not `builtin`'s: the fork server imports this, and so would fix the built-in at one version for every commit.
"""

import math
from collections.abc import Callable
from typing import Any

from torch import Tensor

from spectrobench.stages import Log, Stage
from spectrobench.suite.modes import Mode
from spectrobench.worker.subjects.flags import Function


def _log(stage: Log, x: Tensor) -> Tensor:
    if stage.offset:
        x = x + stage.offset
    y = (x.clamp(min=stage.floor) if stage.floor else x).log()
    return y if stage.base == math.e else y / math.log(stage.base)


TWINS: dict[type[Stage], Callable[[Any, Tensor], Tensor]] = {Log: _log}


def of(stage: Stage, mode: Mode) -> Function:
    twin = TWINS[type(stage)]
    if mode.autocasts:  # an offset of 1e-8 is zero in float16
        return lambda x: twin(stage, x.float())
    return lambda x: twin(stage, x)
