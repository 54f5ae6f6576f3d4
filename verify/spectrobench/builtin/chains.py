"""Any chain in torch, and any loss over chains."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from spectrobench.builtin.spectrogram import root
from spectrobench.builtin.torch_stages import IN_TORCH, Extras, TorchStage, fused_stft, squared
from spectrobench.stages import Fourier, Frame, Pad, Stack, Stage, Window

Distance = Callable[[Tensor, Tensor], Tensor]

_DISTANCES: dict[str, Distance] = {
    "l1": lambda prediction, target: (prediction - target).abs().mean(),
    "l2": lambda prediction, target: squared(prediction - target).mean(),
    "relative": lambda prediction, target: root(squared(prediction - target).sum(), 0.5) / squared(target).sum().sqrt(),
}


class _Step(NamedTuple):
    function: TorchStage
    stage: Stage
    table_name: str  # of the buffer that holds its window or matrix


class FrontEnd(torch.nn.Module):
    """Runs the torch version of each stage, with the stage's own window or matrix rounded once to the dtype.

    The stages describe the whole transform, so the suite's `params` are ignored.
    """

    def __init__(self, spectrobench_stages: Sequence[Stage], **params: object) -> None:
        super().__init__()
        self.steps: list[_Step] = []
        for index, stage in enumerate(spectrobench_stages):
            table = getattr(stage, "table", None)
            rounded = None if table is None else torch.tensor(table, dtype=torch.get_default_dtype())
            self.register_buffer(f"table_{index}", rounded)
            self.steps.append(_Step(IN_TORCH[type(stage)], stage, f"table_{index}"))
        for start in reversed(range(len(self.steps))):
            if _is_an_stft(*spectrobench_stages[start : start + 3]):
                frame, window = self.steps[start : start + 2]
                self.steps[start : start + 3] = [_Step(fused_stft, frame.stage, window.table_name)]
        self.is_a_view = all(isinstance(stage, Frame | Pad | Stack) for stage in spectrobench_stages)
        self.is_framed = spectrobench_stages[-1].output.is_framed
        self.takes_frames = spectrobench_stages[0].given.is_framed

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        time_first = x.mT if self.takes_frames else x.unsqueeze(-1)
        clip_lengths = x.shape[-1] if lengths is None else lengths.view(-1, 1, 1)
        y = self.through_stages(time_first.reshape(-1, *time_first.shape[-2:]), clip_lengths)
        if self.is_a_view:  # a result must not share its memory with the input
            y = y.clone()
        y = y.reshape(*time_first.shape[:-2], *y.shape[1:])
        return y.mT if self.is_framed else y.squeeze(-1)

    def through_stages(self, x: Tensor, clip_lengths: Tensor | int) -> Tensor:
        """Apply the stages to a tensor of (rows, time, width)."""
        energies: list[Tensor] = []
        with torch.autocast(x.device.type, enabled=False):  # a loud tone's power overflows float16
            for function, stage, table_name in self.steps:
                x = function(stage, x, Extras(getattr(self, table_name), clip_lengths, energies))
        return x


def _is_an_stft(*stages: Stage) -> bool:
    match stages:
        case Frame(), Window(), Fourier(onesided=True) as fourier:
            return fourier.size == fourier.given.width
    return False


class SpectralLoss(torch.nn.Module):
    """Adds up weighted distances between the features of a prediction and those of a target.

    Where a term's stages begin with all stages of the term before it, it continues from that term's features.
    """

    def __init__(self, spectrobench_terms: Sequence[tuple[str, float, tuple[Stage, ...]]], **params: object) -> None:
        super().__init__()
        self.terms: list[tuple[Distance, float, bool]] = []
        self.front_ends = torch.nn.ModuleList()
        previous: tuple[Stage, ...] = ()
        for distance, weight, stages in spectrobench_terms:
            continues = 0 < len(previous) < len(stages) and stages[: len(previous)] == previous
            self.terms.append((_DISTANCES[distance], weight, continues))
            self.front_ends.append(FrontEnd(stages[len(previous) :] if continues else stages))
            previous = stages

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        samples = prediction.shape[-1]
        audio = [prediction.reshape(-1, samples, 1), target.reshape(-1, samples, 1)]
        features = audio
        total = prediction.new_zeros(())
        for (distance, weight, continues), front_end in zip(self.terms, self.front_ends):
            inputs = features if continues else audio
            features = [front_end.through_stages(each, samples) for each in inputs]  # type: ignore[operator]
            total = total + weight * distance(*features)
        return total
