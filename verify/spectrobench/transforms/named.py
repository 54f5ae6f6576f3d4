"""The transforms that a suite can name."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from spectrobench.stages import Log, Stage
from spectrobench.transforms.auraloss import StftLossParams
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.kaldi import KaldiFbankParams, KaldiMfccParams
from spectrobench.transforms.nemo import NemoParams
from spectrobench.transforms.network import Network
from spectrobench.transforms.params import (
    InverseParams,
    LfccParams,
    MelLossParams,
    MelParams,
    MfccParams,
    Params,
    SpectrogramParams,
    VocoderParams,
)
from spectrobench.transforms.training import TrainingStep
from spectrobench.transforms.transform import Transform
from spectrobench.transforms.whisper import WhisperParams

BUILTIN = ("builtin", "spectrobench.builtin:FrontEnd")
BUILTIN_LOSS = ("builtin", "spectrobench.builtin:SpectralLoss")


@dataclass(frozen=True)
class Definition:
    """A transform, short of its parameters. A benchmark's `log` and `layers`, or what it writes out, change a copy."""

    name: str
    params: type[Params] | None  # they give the part that an implementation computes; or else `written` does
    default: tuple[str, str] = BUILTIN  # the implementation's name and factory
    added: tuple[Stage, ...] = ()  # what follows it, unless the implementation declares `takes_log`
    network: Network | None = None  # makes it a training step
    defaults: dict[str, Any] = field(default_factory=dict)  # that the factory gets too
    shrinks: bool = False  # it keeps its meaning with `Case.small`'s sizes
    written: Transform | None = None

    @property
    def log(self) -> Log | None:
        return next((stage for stage in self.added if isinstance(stage, Log)), None)

    def values(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """With the defaults filled in."""
        return vars(self.params(**keywords)) if self.params else keywords

    def supplied(self, keywords: dict[str, Any]) -> Transform:
        supplied = self.params(**keywords).transform() if self.params else self.written
        assert supplied
        return supplied

    def build(self, keywords: dict[str, Any], declared: Callable[[Stage], Stage]) -> Transform:
        """`declared` changes a stage as the implementation says that it does."""
        supplied = self.supplied(keywords).with_stages(declared)
        if not self.added:
            return supplied
        chain = Chain.of([*supplied.every_stage, *self.added])
        return TrainingStep(self.network, chain) if self.network else chain


_mel = partial(
    Definition, params=MelParams, default=("torchaudio", "torchaudio.transforms:MelSpectrogram"), shrinks=True
)
_LOG = Log(offset=1e-8)

_DEFINITIONS = (
    Definition("spectrogram", SpectrogramParams, ("torchaudio", "torchaudio.transforms:Spectrogram"), shrinks=True),
    _mel("mel_spectrogram"),
    _mel("log_mel", added=(_LOG,)),
    _mel("spectral_loss", added=(_LOG,), network=Network((200, 150, 200)), defaults={"n_fft": 200, "n_mels": 64}),
    Definition("whisper", WhisperParams),
    Definition("kaldi_fbank", KaldiFbankParams),
    Definition("kaldi_mfcc", KaldiMfccParams),
    Definition("nemo", NemoParams),
    Definition("vocoder_mel", VocoderParams),
    Definition("mfcc", MfccParams),
    Definition("lfcc", LfccParams),
    Definition("inverse_spectrogram", InverseParams),
    Definition("stft_loss", StftLossParams, BUILTIN_LOSS),
    Definition("mel_loss", MelLossParams, BUILTIN_LOSS),
)
NAMED = {definition.name: definition for definition in _DEFINITIONS}
CHAIN, LOSS, REFERENCE = (
    Definition("chain", None),
    Definition("loss", None, BUILTIN_LOSS),
    Definition("reference", None),
)
DEFAULT_TRANSFORM = "mel_spectrogram"  # of `assert_verified`
