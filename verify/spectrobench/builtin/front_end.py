"""Any chain, as its stages' torch twins in a row."""

from collections.abc import Sequence

import torch
from torch import Tensor

from spectrobench.builtin.torch_stages import TWINS, Extras, fused_stft
from spectrobench.stages import Fourier, Frame, Pad, Stage, Window


class FrontEnd(torch.nn.Module):
    """The stages say all, so it ignores the suite's `params`. Windows and banks are theirs, rounded once."""

    def __init__(self, spectrobench_stages: Sequence[Stage], **params: object) -> None:
        super().__init__()
        for i, table in enumerate(getattr(stage, "table", None) for stage in spectrobench_stages):
            rounded = None if table is None else torch.tensor(table, dtype=torch.get_default_dtype())
            self.register_buffer(f"table_{i}", rounded)
        self.steps = [(TWINS[type(stage)], stage, f"table_{i}") for i, stage in enumerate(spectrobench_stages)]
        for start in reversed(range(len(self.steps))):
            if _is_an_stft(*spectrobench_stages[start : start + 3]):
                (_, frame, _), (_, _, window) = self.steps[start : start + 2]
                self.steps[start : start + 3] = [(fused_stft, frame, window)]
        self.is_a_view = all(isinstance(stage, Frame | Pad) for stage in spectrobench_stages)
        self.is_framed = spectrobench_stages[-1].output.is_framed
        self.takes_frames = spectrobench_stages[0].given.is_framed

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        time_first = x.mT if self.takes_frames else x.unsqueeze(-1)
        clip_lengths = x.shape[-1] if lengths is None else lengths.view(-1, 1, 1)
        y = self.through_stages(time_first.reshape(-1, *time_first.shape[-2:]), clip_lengths)
        y = (y.clone() if self.is_a_view else y).reshape(*time_first.shape[:-2], *y.shape[1:])
        return y.mT if self.is_framed else y.squeeze(-1)

    def through_stages(self, x: Tensor, clip_lengths: Tensor | int) -> Tensor:
        """On (rows, time, width)."""
        energies: list[Tensor] = []
        with torch.autocast(x.device.type, enabled=False):  # a loud tone's power overflows float16
            for twin, stage, name in self.steps:
                x = twin(stage, x, Extras(getattr(self, name), clip_lengths, energies))
        return x


def _is_an_stft(*stages: Stage) -> bool:
    match stages:
        case Frame(), Window(), Fourier(onesided=True) as fourier:
            return fourier.size == fourier.given.width
    return False
