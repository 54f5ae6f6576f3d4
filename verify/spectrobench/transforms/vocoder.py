"""What vocoders are trained with: the mel features and mel loss of HiFi-GAN and BigVGAN, and auraloss's STFT loss."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from spectrobench.stages import Amount, Count, Frame, Log, Mel, Pad, Power, Problems, Size, Stage
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.loss import Loss
from spectrobench.transforms.loss_oracle import Term
from spectrobench.transforms.params import Exponent, MelParams, Params, Span, SpectrogramParams

Sizes = Annotated[Sequence[int], "sizes"]
Lengths = Annotated[Sequence[int], "lengths"]
WindowFunction = Annotated[str, "window function"]  # torch's name for it
DistanceName = Annotated[str, "l1 or l2"]

USUAL_RATE = 22050
USUAL_F_MAX = 8000.0  # of the features at that rate. At other rates, and in the loss, the bands reach Nyquist


@dataclass
class VocoderParams(MelParams):
    """The parameters of HiFi-GAN's and BigVGAN's `mel_spectrogram`.

    That function always pads as `center: same` does. Its own `center` goes to torch.stft, which pads once more.
    """

    n_fft: Size = 1024
    hop_length: Span = 256
    power: Exponent = 1.0
    center: bool | Literal["same"] = "same"
    sample_rate: Count = USUAL_RATE
    n_mels: Count = 80
    norm: Literal["slaney"] | None = "slaney"
    mel_scale: Literal["htk", "slaney"] = "slaney"
    center_after_padding: bool = False

    library_names = {
        ("num_mels",): "n_mels",
        ("sampling_rate",): "sample_rate",
        ("hop_size",): "hop_length",
        ("win_size",): "win_length",
        ("fmin",): "f_min",
        ("fmax",): "f_max",
        ("center",): "center_after_padding",
    }

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "VocoderParams":
        if "f_max" not in keywords and keywords.get("sample_rate", USUAL_RATE) == USUAL_RATE:
            return cls(f_max=USUAL_F_MAX, **keywords)
        return cls(**keywords)

    @classmethod
    def correction(cls, keywords: dict[str, Any]) -> str | None:
        """Earlier releases took 8 kHz for a missing f_max, and rounded Nyquist down for a null one."""
        params = cls.of(keywords)
        earlier = keywords.get("f_max", USUAL_F_MAX) or params.sample_rate // 2
        return "f_max reaches Nyquist" if params.f_max and params.f_max > earlier else None

    def __post_init__(self) -> None:
        self.f_max = self.f_max or self.sample_rate / 2  # librosa's bank, unlike torchaudio's, does not round it down
        super().__post_init__()

    def stages(self) -> Iterator[Stage]:
        for stage in super().stages():
            if isinstance(stage, Frame) and self.center_after_padding:
                yield Pad(self.n_fft // 2, self.n_fft // 2, self.pad_mode)
            yield Power(stage.exponent, add=1e-9) if isinstance(stage, Power) else stage
        yield Log(floor=1e-5)


@dataclass
class MelLossParams(VocoderParams):
    """The L1 distance between those features. Without an `f_max`, its bands reach Nyquist at every rate."""

    library_names = VocoderParams.library_names | {("fmax_for_loss",): "f_max"}

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "MelLossParams":
        return cls(**keywords)

    def transform(self) -> Loss:
        return Loss((Term("l1", 1.0, Chain.of(self.stages())),))


_AURALOSS_REFUSES = {
    "w_phs": "a term of phases is not supported",
    "perceptual_weighting": "A-weighting is not supported",
    "scale_invariance": "scaling the target is not supported",
    "reduction": "only the mean is supported",
}


@dataclass
class StftLossParams(Params):
    """The parameters of auraloss's `MultiResolutionSTFTLoss`."""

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
        yield from self.refuse_changes({key: f"{why}. Write a reference" for key, why in _AURALOSS_REFUSES.items()})
        for key in ("hop_sizes", "win_lengths"):
            count = len(getattr(self, key))
            if count != len(self.fft_sizes):
                yield key, f"{count} {key} for {len(self.fft_sizes)} fft_sizes. Give one for each."
        for size, length in zip(self.fft_sizes, self.win_lengths):
            if length > size:
                yield "win_lengths", f"a window of {length} does not fit an FFT of {size}. Shorten it."
        if not (self.w_sc or self.w_log_mag or self.w_lin_mag):
            yield "w_sc", "every weight is zero, so there is nothing to verify. Raise one."
        if self.scale and not (self.sample_rate and self.n_bins):
            yield "scale", "mel bands need sample_rate and n_bins. Add them."

    def _resolutions(self) -> Iterator[SpectrogramParams]:
        window: Any = self.window.removesuffix("_window")
        for size, hop, length in zip(self.fft_sizes, self.hop_sizes, self.win_lengths):
            yield SpectrogramParams(n_fft=size, win_length=length, hop_length=hop, window_fn=window)

    def _terms(self, resolution: SpectrogramParams) -> Iterator[Term]:
        stages = [*resolution.stft(), Power(1, floor=self.eps)]
        if self.scale and self.sample_rate and self.n_bins:
            stages.append(Mel(self.sample_rate, self.n_bins, mel_scale="slaney", norm="slaney"))
        fraction = 1 / len(self.fft_sizes)  # the loss is the mean over its resolutions
        distance = self.mag_distance.lower()
        yield Term("relative", fraction * self.w_sc, Chain.of(stages))
        yield Term(distance, fraction * self.w_log_mag, Chain.of([*stages, Log()]))
        yield Term(distance, fraction * self.w_lin_mag, Chain.of(stages))
