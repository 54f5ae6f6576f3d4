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
from spectrobench.transforms.params import (
    InverseParams,
    LfccParams,
    MelParams,
    MfccParams,
    Naming,
    Params,
    SpectrogramParams,
)
from spectrobench.transforms.training import Network, TrainingStep
from spectrobench.transforms.transform import Transform
from spectrobench.transforms.vocoder import MelLossParams, VocoderParams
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
    naming: Naming = field(default_factory=Naming)  # of its parameters in the suite

    @property
    def log(self) -> Log | None:
        return next((stage for stage in self.added if isinstance(stage, Log)), None)

    def values(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """With the defaults filled in."""
        return vars(self.params.of(keywords)) if self.params else keywords

    def variables(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Return what each `$name` stands for: every parameter under each of its names, and any written mapping."""
        values, library = self.values(keywords), self.params.library_names if self.params else {}
        names = {path[0]: key for path, key in library.items() if len(path) == 1}
        # A name that we have too is the library's only where the suite uses the library's names.
        second = {name: values[key] for name, key in names.items() if name not in values or self.naming.paths}
        return self.naming.written(keywords) | values | second

    def can_state(self, keywords: dict[str, Any]) -> bool:
        """Whether the suite could hold all these parameters at once, with the names that it uses."""
        has_conflicts = self.params and any(self.params.conflicts(keywords))
        return not has_conflicts and all(map(self.naming.can_write, keywords))

    def correction(self, keywords: dict[str, Any]) -> str | None:
        return self.params.correction(keywords) if self.params else None

    def supplied(self, keywords: dict[str, Any]) -> Transform:
        supplied = self.params.of(keywords).transform() if self.params else self.written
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
