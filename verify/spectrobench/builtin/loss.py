"""Any loss, as distances between the features of a prediction and of a target."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from spectrobench.builtin.front_end import FrontEnd
from spectrobench.builtin.torch_stages import root, squared
from spectrobench.stages import Stage

_DISTANCES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "l1": lambda p, t: (p - t).abs().mean(),
    "l2": lambda p, t: squared(p - t).mean(),
    "relative": lambda p, t: root(squared(p - t).sum(), 0.5) / squared(t).sum().sqrt(),
}


class SpectralLoss(torch.nn.Module):
    """A term whose stages start with all of the last one's goes on from that one's features."""

    def __init__(self, spectrobench_terms: Sequence[tuple[str, float, tuple[Stage, ...]]], **params: object) -> None:
        super().__init__()
        self.terms: list[tuple[Callable[[Tensor, Tensor], Tensor], float, bool]] = []
        self.front_ends = torch.nn.ModuleList()
        last: tuple[Stage, ...] = ()
        for distance, weight, stages in spectrobench_terms:
            goes_on = 0 < len(last) < len(stages) and stages[: len(last)] == last
            self.terms.append((_DISTANCES[distance], weight, goes_on))
            self.front_ends.append(FrontEnd(stages[len(last) :] if goes_on else stages))
            last = stages

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        samples, total = prediction.shape[-1], prediction.new_zeros(())
        features = audio = [each.reshape(-1, samples, 1) for each in (prediction, target)]
        for (distance, weight, goes_on), front_end in zip(self.terms, self.front_ends):
            features = [front_end.through_stages(each, samples) for each in (features if goes_on else audio)]  # type: ignore[operator]
            total = total + weight * distance(*features)
        return total
