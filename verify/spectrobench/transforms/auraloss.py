"""The parameters of auraloss's `MultiResolutionSTFTLoss`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from spectrobench.stages import Log, Mel, Power, Problems
from spectrobench.stages.keys import Amount, Count
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.loss import Loss
from spectrobench.transforms.loss_oracle import Term
from spectrobench.transforms.params import Params, SpectrogramParams

Sizes = Annotated[Sequence[int], "sizes"]
Lengths = Annotated[Sequence[int], "lengths"]
WindowFunction = Annotated[str, "window function"]  # torch's name for it
DistanceName = Annotated[str, "l1 or l2"]

_LEFT_OUT = {
    "w_phs": "a term of phases is not supported",
    "perceptual_weighting": "A-weighting is not supported",
    "scale_invariance": "scaling the target is not supported",
    "reduction": "only the mean is supported",
}


@dataclass
class StftLossParams(Params):
    fft_sizes: Sizes = (1024, 2048, 512)
    hop_sizes: Lengths = (120, 240, 50)
    win_lengths: Lengths = (600, 1200, 240)
    window: WindowFunction = "hann_window"
    w_sc: Amount = 1.0
    w_log_mag: Amount = 1.0
    w_lin_mag: Amount = 0.0
    mag_distance: DistanceName = "L1"
    eps: Amount = 1e-8
    scale: Literal["mel"] | None = None
    sample_rate: Count | None = None
    n_bins: Count | None = None
    w_phs: Amount = 0.0
    perceptual_weighting: bool = False
    scale_invariance: bool = False
    reduction: Literal["mean", "sum"] = "mean"
    output: Literal["loss", "full"] = "loss"  # `full` returns the loss first, and then its terms

    def transform(self) -> Loss:
        return Loss(tuple(term for resolution in self._resolutions() for term in self._terms(resolution)))

    def problems(self) -> Problems:
        yield from self.refuse_changes({key: f"{why}. Write a reference" for key, why in _LEFT_OUT.items()})
        for key in ("hop_sizes", "win_lengths"):
            if (count := len(getattr(self, key))) != len(self.fft_sizes):
                yield key, f"{count} {key} for {len(self.fft_sizes)} fft_sizes. Give one for each."
        for size, length in zip(self.fft_sizes, self.win_lengths):
            if length > size:
                yield "win_lengths", f"a window of {length} does not fit an FFT of {size}. Shorten it."
        if not (self.w_sc or self.w_log_mag or self.w_lin_mag):
            yield "w_sc", "every weight is zero, so there is nothing to verify. Raise one."
        if self.scale and not (self.sample_rate and self.n_bins):
            yield "scale", "mel bands need sample_rate and n_bins. Add them."

    def _resolutions(self) -> Iterator[SpectrogramParams]:
        for size, hop, length in zip(self.fft_sizes, self.hop_sizes, self.win_lengths):
            yield SpectrogramParams(size, length, hop, window_fn=self.window.removesuffix("_window"))  # type: ignore[arg-type]

    def _terms(self, resolution: SpectrogramParams) -> Iterator[Term]:
        stages = [*resolution.stft(), Power(1, floor=self.eps)]
        if self.scale and self.sample_rate and self.n_bins:
            stages.append(Mel(self.sample_rate, self.n_bins, mel_scale="slaney", norm="slaney"))
        share, distance = 1 / len(self.fft_sizes), self.mag_distance.lower()
        yield Term("relative", share * self.w_sc, Chain.of(stages))
        yield Term(distance, share * self.w_log_mag, Chain.of([*stages, Log()]))
        yield Term(distance, share * self.w_lin_mag, Chain.of(stages))
