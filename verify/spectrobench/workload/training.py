"""`spectral_loss`: a training step, seen as a function from one row of weights to one number."""

import math

import numpy as np
import torch
from torch import Tensor

from spectrobench.oracle.rounding import Rounding
from spectrobench.oracle.training import TrainingStep, split_layers, to_blocks, weight_shapes
from spectrobench.oracle.transform import Oracle
from spectrobench.suite.case import Case
from spectrobench.workload import signals
from spectrobench.workload.transform import Workload


class Training(Workload):
    """The mode applies to the log-mel front end. The network always runs eagerly in the case's dtype."""

    def __init__(self, case: Case) -> None:
        self.front_end = front = Workload(case.front_end)
        self.case, self.device = case, front.device
        self.audio, self.target = signals.audio(case, 0), signals.noise(case, "target", (case.batch, case.samples))
        self._blocks, self._target = self.tensor(to_blocks(self.audio, case.layers[0])), self.tensor(self.target)
        self.stages = {"network": self._network, **front.stages, "loss": self._loss}
        self.function = lambda weights: self._loss(front.function(self._network(weights)))

    def sample(self, draw: int) -> np.ndarray:
        """Random weights, with biases moved so that rounding cannot push any ReLU across its kink."""
        widths = self.case.layers
        count = sum(map(math.prod, weight_shapes(widths)))
        weights = signals.noise(self.case, f"weights {draw}", (count,))
        layers, h = split_layers(weights, widths), to_blocks(self.audio, widths[0]).astype(float)
        for w, b in layers:
            w /= math.sqrt(len(w))
            b /= 10
        for w, b in layers[:-1]:
            a = h @ w + b
            b -= [_widest_gap_near_zero(unit) for unit in a.T]
            h = np.maximum(h @ w + b, 0)
        return weights[None]

    def oracle(self, rounding: Rounding | None = None) -> Oracle:
        return TrainingStep(self.case, self.audio, self.target, rounding)

    def operands(self, x: Tensor) -> list[Tensor]:
        return [x, self._blocks, self._target]

    def _network(self, weights: Tensor) -> Tensor:
        shapes = weight_shapes(self.case.layers)
        parts = weights.flatten().split([math.prod(shape) for shape in shapes])
        h = self._blocks
        for index in range(0, len(shapes), 2):
            h = torch.addmm(parts[index + 1], h.relu() if index else h, parts[index].view(shapes[index]))
        return h.view(self.case.batch, -1)[:, : self.case.samples]

    def _loss(self, spectra: Tensor) -> Tensor:
        distance = (spectra - self.front_end.function(self._target)).to(self._target.dtype)
        return distance.square().mean().view(1, 1)


def _widest_gap_near_zero(values: np.ndarray, reach: float = 0.05) -> float:
    near = np.sort(np.append(values[np.abs(values) < reach], [-reach, reach]))
    index = np.diff(near).argmax()
    return (near[index] + near[index + 1]) / 2


def build(case: Case) -> Workload:
    return Training(case) if case.layers else Workload(case)
