"""A training step in torch."""

import torch
from torch import Tensor

from spectrobench.suite.case import Case
from spectrobench.transforms.training import TrainingStep
from spectrobench.worker.workload.call import Workload


class TrainingCall(Workload):
    """The mode applies to the chain. The network always runs plainly, in the case's dtype."""

    def __init__(self, case: Case) -> None:
        step = case.transform
        assert isinstance(step, TrainingStep)
        self.probed = chain = Workload(case)
        self.case, self.device, self.transform, self._network = case, chain.device, step, step.network
        self._blocks = self.tensor(step.network.blocks(case.signals.audio(0)))
        self._target = self.tensor(step.target(case.signals, case.signals.shape))
        self.parts = {"network": self._predict, **chain.parts, "loss": self._loss}
        self.function = lambda weights: self._loss(chain.function(self._predict(weights)))

    @property
    def other_operands(self) -> list[Tensor]:
        return [self._blocks, self._target]

    def _predict(self, weights: Tensor) -> Tensor:
        h, shapes, pieces = self._blocks, self._network.shapes, weights.flatten().split(self._network.sizes)
        for index in range(0, len(shapes), 2):
            h = torch.addmm(pieces[index + 1], h.relu() if index else h, pieces[index].view(shapes[index]))
        return h.view(self.case.batch, -1)[:, : self.case.samples]

    def _loss(self, spectra: Tensor) -> Tensor:
        distance = (spectra - self.probed.function(self._target)).to(self._target.dtype)
        return distance.square().mean().view(1, 1)


def workload_for(case: Case) -> Workload:
    return TrainingCall(case) if isinstance(case.transform, TrainingStep) else Workload(case)
