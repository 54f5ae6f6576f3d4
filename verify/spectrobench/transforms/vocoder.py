"""The parameters of HiFi-GAN's and BigVGAN's `mel_spectrogram`, as features and as a loss."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from spectrobench.stages import Frame, Log, Pad, Power, Stage
from spectrobench.stages.keys import Count, Size
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.loss import Loss
from spectrobench.transforms.loss_oracle import Term
from spectrobench.transforms.params import Exponent, MelParams, Span

USUAL_RATE = 22050
USUAL_F_MAX = 8000.0  # of the features at that rate. At other rates, and in the loss, the bands reach Nyquist


@dataclass
class VocoderParams(MelParams):
    """Their function always pads as `center: same` does. Its own `center` is torch.stft's, which pads once more."""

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
    library_names = VocoderParams.library_names | {("fmax_for_loss",): "f_max"}

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> "MelLossParams":
        return cls(**keywords)

    def transform(self) -> Loss:
        return Loss((Term("l1", 1.0, Chain.of(self.stages())),))
