"""The front ends of speech recognition: the parameters of Whisper, Kaldi and NeMo, and the stages of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from spectrobench.stages import (
    Affine,
    Amount,
    BelowPeak,
    Count,
    Dct,
    Fourier,
    Frame,
    FrameEnergy,
    JoinEnergy,
    Length,
    Log,
    Mel,
    Normalize,
    Pad,
    Positive,
    Power,
    Preemphasis,
    Problems,
    Size,
    Stage,
    Valid,
    Whole,
    Window,
)
from spectrobench.transforms.params import ChainParams, MelParams

Seconds = Annotated[float, "seconds"]
Milliseconds = Annotated[float, "milliseconds"]


@dataclass
class WhisperParams(ChainParams):
    """The parameters of openai-whisper's `log_mel_spectrogram`."""

    n_mels: Count = 80
    padding: Whole = 0

    def stages(self) -> Iterator[Stage]:
        spectrogram = MelParams(hop_length=160, n_mels=self.n_mels, norm="slaney", mel_scale="slaney")
        if self.padding:
            yield Pad(right=self.padding)
        yield from spectrogram.stft()
        yield Pad(right=-1)  # drops the last frame
        yield Power()
        yield spectrogram.mel()
        yield Log(floor=1e-10, base=10)
        yield BelowPeak(8)
        yield Affine(0.25, 1)


def _refuse_dither(dither: float) -> Problems:
    """Advise setting it to 0. Removing the key is no remedy, since NeMo and Kaldi itself dither by default."""
    if dither:
        yield "dither", "dither is random, and so has no oracle. Set it to 0."


def _next_power_of_two(length: int) -> int:
    return 2 ** (length - 1).bit_length()


_KALDI_LOG = Log(floor=2.0**-23)  # float32's epsilon
_KALDI_REFUSES = {
    "vtln_warp": "VTLN is not supported",
    "min_duration": "dropping short clips is not supported",
}


@dataclass
class KaldiParams(ChainParams):
    """The parameters that `fbank` and `mfcc` of `torchaudio.compliance.kaldi` have in common.

    Some keys matter only together with one that is refused. They are accepted, and change nothing.

    `input_scale` is ours. Kaldi reads 16-bit samples as integers, so code that follows it multiplies by 32768.
    """

    sample_frequency: Count = 16000
    frame_length: Milliseconds = 25.0
    frame_shift: Milliseconds = 10.0
    snip_edges: bool = True
    remove_dc_offset: bool = True
    preemphasis_coefficient: Amount = 0.97
    window_type: Literal["povey", "hanning", "hamming", "blackman", "rectangular"] = "povey"
    blackman_coeff: Amount = 0.42
    round_to_power_of_two: bool = True
    num_mel_bins: Count = 23
    low_freq: Amount = 20.0
    high_freq: float = 0.0
    subtract_mean: bool = False
    channel: Literal[-1, 0] = -1
    dither: Amount = 0.0
    min_duration: Amount = 0.0
    use_energy: bool = False
    energy_floor: Amount = 1.0
    raw_energy: bool = True
    htk_compat: bool = False
    vtln_warp: Amount = 1.0
    vtln_low: float = 100.0
    vtln_high: float = -500.0
    input_scale: Positive = 1.0

    renames = {
        "f_min": "low_freq",
        "f_max": "high_freq",
        "sample_rate": "sample_frequency",
        "n_coefficients": "num_ceps",
    }

    def problems(self) -> Problems:
        yield from _refuse_dither(self.dither)
        yield from self.refuse_changes(_KALDI_REFUSES)
        for key, least in (("frame_length", 2), ("frame_shift", 1)):
            if self._samples(getattr(self, key)) < least:
                yield key, f"{getattr(self, key):g} ms come to fewer than {least} samples. It is in milliseconds."

    def _samples(self, milliseconds: float) -> int:
        return int(self.sample_frequency * milliseconds * 0.001)

    def _bands(self, exponent: float) -> Iterator[Stage]:
        """Yield the stages from the waveform to the mel bands."""
        length = self._samples(self.frame_length)
        hop = self._samples(self.frame_shift)
        energy = FrameEnergy(max(self.energy_floor, FrameEnergy.floor))
        if self.input_scale != 1:
            yield Affine(self.input_scale)
        if not self.snip_edges:  # so that there are (samples + hop // 2) // hop frames
            left = length // 2 - hop // 2
            yield Pad(left, length - hop + hop // 2 - left, "symmetric")
        yield Frame(length, hop)
        if self.remove_dc_offset:
            yield Normalize("frame")
        if self.use_energy and self.raw_energy:
            yield energy
        if self.preemphasis_coefficient:
            yield Preemphasis(self.preemphasis_coefficient, "replicate")
        name: Any = "hann" if self.window_type == "hanning" else self.window_type
        yield Window(name, periodic=False, alpha=self.blackman_coeff if name == "blackman" else None)
        if self.use_energy and not self.raw_energy:
            yield energy
        yield Fourier(_next_power_of_two(length) if self.round_to_power_of_two else length, "left")
        yield Power(exponent)
        f_max = self.high_freq if self.high_freq > 0 else self.sample_frequency / 2 + self.high_freq
        yield Mel(self.sample_frequency, self.num_mel_bins, self.low_freq, f_max, triangles="mel")

    def _last_stages(self, energy_overwrites: bool) -> Iterator[Stage]:
        if self.use_energy:
            yield JoinEnergy("last" if self.htk_compat else "first", energy_overwrites)
        if self.subtract_mean:
            yield Normalize()


@dataclass
class KaldiFbankParams(KaldiParams):
    use_power: bool = True
    use_log_fbank: bool = True

    def stages(self) -> Iterator[Stage]:
        yield from self._bands(2 if self.use_power else 1)
        if self.use_log_fbank:
            yield _KALDI_LOG
        yield from self._last_stages(energy_overwrites=False)


@dataclass
class KaldiMfccParams(KaldiParams):
    num_ceps: Count = 13
    cepstral_lifter: Amount = 22.0

    def stages(self) -> Iterator[Stage]:
        yield from self._bands(2)
        yield _KALDI_LOG
        yield Dct(self.num_ceps, lifter=self.cepstral_lifter, htk_compat=self.htk_compat)
        yield from self._last_stages(energy_overwrites=True)


_GUARD_FOR_GRADIENTS = 1e-5  # what `use_grads` adds under the root
_NEMO_REFUSES = {
    "exact_pad": "it is not supported. Write a chain, with `center: same`",
    "frame_splicing": "splicing frames is not supported",
    "nb_augmentation_prob": "narrowing the band is random, and so has no oracle",
}


@dataclass
class NemoParams(ChainParams):
    """The parameters of NeMo's `AudioToMelSpectrogramPreprocessor` and `FilterbankFeatures`.

    The defaults are Parakeet's values.
    """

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
        # NeMo lets each of these be None. The private names hold the same values, typed as the numbers they now are.
        self._length = self.n_window_size = self.n_window_size or self._samples(self.window_size)
        self._hop = self.n_window_stride = self.n_window_stride or self._samples(self.window_stride)
        self._size = self.n_fft = self.n_fft or _next_power_of_two(self._length)

    def _samples(self, seconds: float | None) -> int:
        return int(seconds * self.sample_rate) if seconds else 0

    def stages(self) -> Iterator[Stage]:
        if self.preemph is not None:
            yield Preemphasis(self.preemph)
            yield Valid()
        spectrogram = MelParams(
            n_fft=self._size,
            win_length=self._length,
            hop_length=self._hop,
            window_fn=self.window or "rectangular",
            wkwargs={"periodic": False},
            pad_mode="constant",
            sample_rate=self.sample_rate,
            f_min=self.lowfreq,
            f_max=self.highfreq or self.sample_rate / 2,
            n_mels=self.features,
            norm=self.mel_norm,
            mel_scale="slaney",
        )
        yield from spectrogram.stft()
        yield Power(self.mag_power, add=_GUARD_FOR_GRADIENTS if self.use_grads else 0.0)
        yield spectrogram.mel()
        if self.log:
            guard = self.log_zero_guard_value
            yield Log(offset=guard) if self.log_zero_guard_type == "add" else Log(floor=guard)
        yield Valid(add=-(self._size % 2), per=self._hop, value=self.pad_value)
        if self.normalize in ("per_feature", "all_features"):
            yield Normalize("time" if self.normalize == "per_feature" else "clip", std=True, ddof=1, eps_outside=1e-5)
        if self.pad_to:
            yield Pad(value=self.pad_value, multiple=self.pad_to)

    def problems(self) -> Problems:
        yield from _refuse_dither(self.dither)
        yield from self.refuse_changes(_NEMO_REFUSES)
        for key, samples in (("window_size", self._length), ("window_stride", self._hop)):
            if not samples:
                yield key, f"it comes to 0 samples. Raise it, or give n_{key}."
        if self._length > self._size:
            yield "n_fft", f"n_fft {self._size} is too small for a window of {self._length} samples. Raise it."
