"""The parameters of NeMo's `AudioToMelSpectrogramPreprocessor` and `FilterbankFeatures`.

The defaults are Parakeet's values.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from spectrobench.stages import Log, Normalize, Pad, Power, Preemphasis, Problems, Stage, Valid
from spectrobench.stages.keys import Amount, Count, Length, Positive, Size, Whole
from spectrobench.transforms.params import ChainParams, MelParams, refuse_dither

Seconds = Annotated[float, "seconds"]

_GUARD_FOR_GRADIENTS = 1e-5  # what `use_grads` adds under the root
_LEFT_OUT = {
    "exact_pad": "it is not supported. Write a chain, with `center: same`",
    "frame_splicing": "splicing frames is not supported",
    "nb_augmentation_prob": "narrowing the band is random, and so has no oracle",
}


@dataclass
class NemoParams(ChainParams):
    n_fft: Size | None = None
    sample_rate: Count = 16000
    window_size: Seconds | None = 0.025
    window_stride: Seconds | None = 0.01
    n_window_size: Length | None = None
    n_window_stride: Length | None = None
    window: Literal["hann", "hamming", "blackman", "bartlett"] | None = "hann"
    preemph: Amount | None = 0.97
    mag_power: Positive = 2.0
    features: Count = 80
    lowfreq: Amount = 0.0
    highfreq: Positive | None = None
    mel_norm: Literal["slaney"] | None = "slaney"
    log: bool = True
    log_zero_guard_type: Literal["add", "clamp"] = "add"
    log_zero_guard_value: Positive = 2.0**-24
    normalize: Literal["per_feature", "all_features", "na", False] | None = "per_feature"
    pad_to: Whole = 0
    pad_value: float = 0.0
    dither: Amount = 0.0
    exact_pad: bool = False
    frame_splicing: Count = 1
    nb_augmentation_prob: Amount = 0.0
    use_grads: bool = False
    # These are passed on and change nothing: they are deprecated, or matter only with a setting that is refused.
    nb_max_freq: Count = 4000
    rng: None = None
    max_duration: Positive = 16.7
    use_torchaudio: bool = False
    stft_exact_pad: bool = False
    stft_conv: bool = False

    renames = {"f_min": "lowfreq", "f_max": "highfreq"}
    library_names = {("nfilt",): "features"}

    def __post_init__(self) -> None:
        self._length = self.n_window_size = self.n_window_size or self._samples(self.window_size)
        self._hop = self.n_window_stride = self.n_window_stride or self._samples(self.window_stride)
        self._size = self.n_fft = self.n_fft or 2 ** (self._length - 1).bit_length()

    def _samples(self, seconds: float | None) -> int:
        return int(seconds * self.sample_rate) if seconds else 0

    def stages(self) -> Iterator[Stage]:
        if self.preemph is not None:
            yield from (Preemphasis(self.preemph), Valid())
        *stft, _, mel = MelParams(
            self._size,
            self._length,
            self._hop,
            window_fn=self.window or "rectangular",
            wkwargs={"periodic": False},
            pad_mode="constant",
            sample_rate=self.sample_rate,
            f_min=self.lowfreq,
            f_max=self.highfreq or self.sample_rate / 2,
            n_mels=self.features,
            norm=self.mel_norm,
            mel_scale="slaney",
        ).stages()
        yield from (*stft, Power(self.mag_power, add=_GUARD_FOR_GRADIENTS if self.use_grads else 0.0), mel)
        if self.log:
            guard = self.log_zero_guard_value
            yield Log(offset=guard) if self.log_zero_guard_type == "add" else Log(floor=guard)
        yield Valid(-(self._size % 2), self._hop, self.pad_value)
        if self.normalize in ("per_feature", "all_features"):
            yield Normalize("time" if self.normalize == "per_feature" else "clip", std=True, ddof=1, eps_outside=1e-5)
        if self.pad_to:
            yield Pad(value=self.pad_value, multiple=self.pad_to)

    def problems(self) -> Problems:
        yield from refuse_dither(self.dither)
        yield from self.refuse_changes(_LEFT_OUT)
        for key, samples in (("window_size", self._length), ("window_stride", self._hop)):
            if not samples:
                yield key, f"it comes to 0 samples. Raise it, or give n_{key}."
        if self._length > self._size:
            yield "n_fft", f"n_fft {self._size} is too small for a window of {self._length} samples. Raise it."
