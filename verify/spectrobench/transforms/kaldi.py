"""The parameters of `torchaudio.compliance.kaldi`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from spectrobench.stages import (
    Affine,
    Dct,
    Fourier,
    Frame,
    FrameEnergy,
    JoinEnergy,
    Log,
    Mel,
    Normalize,
    Pad,
    Power,
    Preemphasis,
    Problems,
    Stage,
    Window,
)
from spectrobench.stages.keys import Amount, Count, Positive
from spectrobench.transforms.params import ChainParams, refuse_dither

Milliseconds = Annotated[float, "milliseconds"]

_LOG = Log(floor=2.0**-23)  # float32's epsilon
_LEFT_OUT = {
    "vtln_warp": "VTLN is not supported",
    "min_duration": "dropping short clips is not supported",
}


@dataclass
class KaldiParams(ChainParams):
    """Some keys matter only together with one that is left out. They are taken, and change nothing.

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
        yield from refuse_dither(self.dither)
        yield from self.refuse_changes(_LEFT_OUT)
        for key, least in (("frame_length", 2), ("frame_shift", 1)):
            if self._samples(getattr(self, key)) < least:
                yield key, f"{getattr(self, key):g} ms come to fewer than {least} samples. It is in milliseconds."

    def _samples(self, milliseconds: float) -> int:
        return int(self.sample_frequency * milliseconds * 0.001)

    def _bands(self, exponent: float) -> Iterator[Stage]:
        length, hop = self._samples(self.frame_length), self._samples(self.frame_shift)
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
        yield Fourier(2 ** (length - 1).bit_length() if self.round_to_power_of_two else length, "left")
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
            yield _LOG
        yield from self._last_stages(energy_overwrites=False)


@dataclass
class KaldiMfccParams(KaldiParams):
    num_ceps: Count = 13
    cepstral_lifter: Amount = 22.0

    def stages(self) -> Iterator[Stage]:
        yield from (*self._bands(2), _LOG, Dct(self.num_ceps, lifter=self.cepstral_lifter, htk_compat=self.htk_compat))
        yield from self._last_stages(energy_overwrites=True)
