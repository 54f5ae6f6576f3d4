"""The parameters of openai-whisper's `log_mel_spectrogram`."""

from collections.abc import Iterator
from dataclasses import dataclass

from spectrobench.stages import Affine, BelowPeak, Log, Pad, Stage
from spectrobench.stages.keys import Count, Whole
from spectrobench.transforms.params import ChainParams, MelParams


@dataclass
class WhisperParams(ChainParams):
    n_mels: Count = 80
    padding: Whole = 0

    def stages(self) -> Iterator[Stage]:
        *stft, power, mel = MelParams(hop_length=160, n_mels=self.n_mels, norm="slaney", mel_scale="slaney").stages()
        if self.padding:
            yield Pad(right=self.padding)
        yield from (*stft, Pad(right=-1), power, mel)
        yield from (Log(floor=1e-10, base=10), BelowPeak(8), Affine(0.25, 1))
