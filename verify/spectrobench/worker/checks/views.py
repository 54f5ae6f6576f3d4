"""Is it right for tensors that are views of others?"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from spectrobench.worker.checks import layouts
from spectrobench.worker.checks.refusals import refusable_probe
from spectrobench.worker.checks.trial import Answers, Trial


def views(trial: Trial) -> Answers:
    trial = trial.probed
    x, g, tensor = trial.short.x, trial.short.g, trial.workload.tensor
    arrangements: dict[str, Callable[[Tensor], Tensor]] = {
        "the last rows of a batch": layouts.last_rows,
        "a tensor that starts one element into its storage": layouts.misaligned,
    }
    for name, arrange in arrangements.items():
        yield from _on_short(trial, f"{name} as input", arrange(tensor(x)), tensor(g))
        if trial.case.supports("backward"):
            yield from _on_short(trial, f"{name} as cotangent", tensor(x), arrange(tensor(g)))
    if np.iscomplexobj(x) or np.iscomplexobj(g):
        yield from _on_short(trial, "lazily conjugated tensors", tensor(x.conj()).conj(), tensor(g.conj()).conj())
    if not (trial.lacks("ranks") or trial.lacks("strided")):
        yield from refusable_probe("permuted leading axes", _permuted(trial), trial.case, "strided")


def _on_short(trial: Trial, label: str, x: Tensor, g: Tensor) -> Answers:
    return refusable_probe(label, trial.on_short("views", label, x, g), trial.case, "strided")


def _permuted(trial: Trial) -> Answers:
    """Dense, and with time innermost, so that only the order of the rows is unusual."""
    x = trial.noise("permuted", (3, 2, trial.probe_shape(1, at_least=1000)[1]))
    g = trial.upstream_gradient(x.shape)
    on_device = [torch.transpose(trial.workload.tensor(a.swapaxes(0, 1).copy()), 0, 1) for a in (x, g)]
    yield from trial.against("views", "permuted leading axes", trial.expected(x, g), *on_device)
