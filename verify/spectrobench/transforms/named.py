"""The transforms that a suite can name."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from spectrobench.stages import Log, Stage
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.params import (
    InverseParams,
    LfccParams,
    MelParams,
    MfccParams,
    Naming,
    Params,
    SpectrogramParams,
)
from spectrobench.transforms.recognition import KaldiFbankParams, KaldiMfccParams, NemoParams, WhisperParams
from spectrobench.transforms.training import Network, TrainingStep
from spectrobench.transforms.transform import Transform
from spectrobench.transforms.vocoder import MelLossParams, StftLossParams, VocoderParams


class Default(NamedTuple):
    """The implementation that a benchmark runs if it names none."""

    name: str
    factory: str


BUILTIN = Default("builtin", "spectrobench.builtin:FrontEnd")
BUILTIN_LOSS = Default("builtin", "spectrobench.builtin:SpectralLoss")
BUILTIN_STREAM = "spectrobench.builtin:FrontEndStream"
# With `stream: true`, each of these offline factories stands for the built-in stream.
STREAM_OF = {f"spectrobench.builtin:{name}": BUILTIN_STREAM for name in ("FrontEnd", "MelSpectrogram", "Spectrogram")}
_SPECTROGRAM = Default("torchaudio", "torchaudio.transforms:Spectrogram")
_MEL_SPECTROGRAM = Default("torchaudio", "torchaudio.transforms:MelSpectrogram")


@dataclass(frozen=True)
class Definition:
    """All that is needed to build a transform, except for the values of its parameters.

    A benchmark has its own copy, with its `log`, its `layers`, or the chain, loss or reference that it writes out.
    """

    name: str
    params: type[Params] | None  # gives the part that an implementation computes. If it is None, `written` does
    default: Default = BUILTIN
    added: tuple[Stage, ...] = ()  # what spectrobench applies afterwards, unless the implementation has `takes_log`
    network: Network | None = None  # makes it a training step
    defaults: dict[str, Any] = field(default_factory=dict)  # parameters that the factory gets even if not written
    shrinks: bool = False  # whether its parameters may be replaced by the tiny ones of `Case.small`
    written: Transform | None = None
    naming: Naming = field(default_factory=Naming)  # of its parameters in the suite

    @property
    def log(self) -> Log | None:
        return next((stage for stage in self.added if isinstance(stage, Log)), None)

    def values(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Return all parameters, with the defaults filled in."""
        return vars(self.params.of(keywords)) if self.params else keywords

    def variables(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Return what each `$name` stands for: every parameter under each of its names, and any written mapping."""
        values = self.values(keywords)
        variables = self.naming.written(keywords) | values
        library_names = self.params.library_names if self.params else {}
        for (name, *inner), key in library_names.items():
            # A name that we have too is the library's only where the suite uses the library's names.
            if not inner and (name not in values or self.naming.paths):
                variables[name] = values[key]
        return variables

    def can_state(self, keywords: dict[str, Any]) -> bool:
        """Whether the suite could hold all these parameters at once, with the names that it uses."""
        if self.params and any(self.params.conflicts(keywords)):
            return False
        return all(self.naming.can_write(key) for key in keywords)

    def correction(self, keywords: dict[str, Any]) -> str | None:
        return self.params.correction(keywords) if self.params else None

    def supplied(self, keywords: dict[str, Any]) -> Transform:
        """Return the part of the transform that an implementation computes, which is all but the `added` stages."""
        supplied = self.params.of(keywords).transform() if self.params else self.written
        assert supplied
        return supplied

    def build(self, keywords: dict[str, Any], declared: Callable[[Stage], Stage]) -> Transform:
        """Return the whole transform. `declared` applies the implementation's declarations, such as a floor."""
        supplied = self.supplied(keywords).with_stages(declared)
        if not self.added:
            return supplied
        chain = Chain.of([*supplied.every_stage, *self.added])
        return TrainingStep(self.network, chain) if self.network else chain


_mel = partial(Definition, params=MelParams, default=_MEL_SPECTROGRAM, shrinks=True)
_LOG = Log(offset=1e-8)

_DEFINITIONS = (
    Definition("spectrogram", SpectrogramParams, _SPECTROGRAM, shrinks=True),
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
# The three kinds of transform that a suite writes out.
CHAIN = Definition("chain", None)
LOSS = Definition("loss", None, BUILTIN_LOSS)
REFERENCE = Definition("reference", None)
DEFAULT_TRANSFORM = "mel_spectrogram"  # of `assert_verified`
