"""The parameters of named transforms, and the stages that they stand for: the base class, and torchaudio's."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from spectrobench.stages import (
    Amount,
    BelowPeak,
    Count,
    Dct,
    Fourier,
    Frame,
    Istft,
    Log,
    Mel,
    Normalisation,
    Pad,
    Positive,
    Power,
    Problems,
    Size,
    Stage,
    TorchPadMode,
    TorchWindow,
    Whole,
    Window,
)
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.transform import Transform

KeyPath = tuple[str, ...]  # a key of `params`, or a mapping such as `melkwargs` and a key inside it


Span = Annotated[Any, "span"]  # a length, a fraction of n_fft, or None for the default
Exponent = Annotated[float | None, "exponent"]  # None keeps the spectrum complex
WindowOptions = Annotated[dict[str, Any] | None, "window options"]

_WINDOW_OPTIONS = {"hamming": {"periodic", "alpha", "beta"}, "kaiser": {"periodic", "beta"}, "rectangular": set()}

_SomeParams = TypeVar("_SomeParams", bound="Params")


class Params(ABC):
    """The base of a dataclass whose fields are the keys of `params`, in the order in which a case's id has them."""

    renames: ClassVar[dict[str, str]] = {}  # for a stage's key, the field that sets it, where the names differ
    # Further names that a suite may write, each with the field that it stands for. Ids use the field's name.
    library_names: ClassVar[dict[KeyPath, str]] = {}

    @classmethod
    def of(cls: type[_SomeParams], keywords: dict[str, Any]) -> _SomeParams:
        """Fill in the defaults, which may depend on what was written."""
        return cls(**keywords)

    @classmethod
    def conflicts(cls, keywords: dict[str, Any]) -> Problems:
        """Find keys that must not be written together."""
        return iter(())

    @classmethod
    def correction(cls, keywords: dict[str, Any]) -> str | None:
        """Name what makes these keywords compute something else than in an earlier release, if anything does.

        The text enters the version hash, so that the history starts anew. It is a stored format: never reword it.
        """
        return None

    @abstractmethod
    def transform(self) -> Transform: ...

    def problems(self) -> Problems:
        """Find the settings that cannot work, other than those that the stages find themselves."""
        return iter(())

    def refuse_changes(self, reasons: dict[str, str]) -> Problems:
        """Refuse keys that are understood only at their defaults. These must be the library's defaults too."""
        for key, reason in reasons.items():
            if getattr(self, key) != getattr(type(self), key):
                yield key, f"{reason}. Remove {key}."


class ChainParams(Params):
    @abstractmethod
    def stages(self) -> Iterator[Stage]: ...

    def transform(self) -> Transform:
        return Chain.of(self.stages())


@dataclass
class SpectrogramParams(ChainParams):
    n_fft: Size = 400
    win_length: Span = None
    hop_length: Span = None
    pad: Whole = 0
    window_fn: TorchWindow = "hann"
    wkwargs: WindowOptions = None
    power: Exponent = 2.0
    normalized: Normalisation = False
    center: bool | Literal["same"] = True
    pad_mode: TorchPadMode = "reflect"
    onesided: bool = True

    def __post_init__(self) -> None:
        self.win_length = self.win_length or self.n_fft
        self.hop_length = self.hop_length or self.win_length // 2

    def stft(self) -> Iterator[Stage]:
        if self.pad:
            yield Pad(self.pad, self.pad)
        if self.center:
            margin = (self.n_fft - self.hop_length) // 2 if self.center == "same" else self.n_fft // 2
            yield Pad(margin, margin, self.pad_mode)
        yield Frame(self.n_fft, self.hop_length)
        yield Window(self.window_fn, length=self.win_length, normalized=self.normalized, **(self.wkwargs or {}))
        yield Fourier(onesided=self.onesided)

    def stages(self) -> Iterator[Stage]:
        yield from self.stft()
        if self.power is not None:
            yield Power(self.power)

    def problems(self) -> Problems:
        if self.win_length > self.n_fft:
            remedy = "Change it, or write {n_fft_ratio: 1}."
            yield "win_length", f"win_length {self.win_length} must lie between 1 and n_fft {self.n_fft}. {remedy}"
        if not self.hop_length:
            yield "hop_length", f"hop_length comes to 0 at n_fft {self.n_fft}. Give 1 or more."
        for option in set(self.wkwargs or ()) - _WINDOW_OPTIONS.get(self.window_fn, {"periodic"}):
            yield "wkwargs", f"the {self.window_fn} window takes no {option}. Remove it."


@dataclass
class InverseParams(SpectrogramParams):
    """The parameters of `InverseSpectrogram`. As there without a length, `pad` and `pad_mode` change nothing."""

    power: Exponent = None

    def stages(self) -> Iterator[Stage]:
        yield Istft(
            n_fft=self.n_fft,
            hop_length=self.hop_length,
            win_length=self.win_length,
            window=self.window_fn,
            normalized=self.normalized,
            center=self.center,
            **(self.wkwargs or {}),
        )

    def problems(self) -> Problems:
        yield from super().problems()
        yield from self.refuse_changes({"power": "it takes a complex spectrum", "onesided": "it takes one side"})


@dataclass
class BandParams(SpectrogramParams):
    sample_rate: Count = 16000
    f_min: Amount = 0.0
    f_max: Positive | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.f_max = self.f_max or float(self.sample_rate // 2)

    def problems(self) -> Problems:
        yield from super().problems()
        if self.power is None:
            yield "power", "mel bands need a real spectrogram. Give a positive power."


@dataclass
class MelParams(BandParams):
    n_mels: Count = 128
    norm: Literal["slaney"] | None = None
    mel_scale: Literal["htk", "slaney"] = "htk"

    def stages(self) -> Iterator[Stage]:
        yield from super().stages()
        yield self.mel()

    def mel(self) -> Mel:
        return Mel(self.sample_rate, self.n_mels, self.f_min, self.f_max, self.mel_scale, self.norm)


def _inside(mapping: str, params: type[SpectrogramParams], *without: str) -> dict[KeyPath, str]:
    """Name the keys of a mapping that torchaudio passes on to an inner transform."""
    return {(mapping, key.name): key.name for key in fields(params) if key.name not in without}


@dataclass
class MfccParams(BandParams):
    """The parameters of `MFCC`. As there, `norm` is the DCT's, but `norm: slaney` is short for `mel_norm: slaney`."""

    n_mels: Count = 128
    mel_norm: Literal["slaney"] | None = None
    norm: Literal["ortho", "slaney"] | None = "ortho"
    mel_scale: Literal["htk", "slaney"] = "htk"
    n_mfcc: Count = 40
    dct_type: Literal[2] = 2
    log_mels: bool = False

    renames = {"n_coefficients": "n_mfcc"}
    library_names = _inside("melkwargs", MelParams, "sample_rate") | {("melkwargs", "norm"): "mel_norm"}

    @classmethod
    def conflicts(cls, keywords: dict[str, Any]) -> Problems:
        if keywords.get("norm") == "slaney" and "mel_norm" in keywords:
            yield "norm", "slaney is a norm of the mel bank, which is given already. Give the DCT's: ortho or null."

    def stages(self) -> Iterator[Stage]:
        yield from super().stages()
        bank_norm: Literal["slaney"] | None = "slaney" if self.norm == "slaney" else self.mel_norm
        yield Mel(self.sample_rate, self.n_mels, self.f_min, self.f_max, self.mel_scale, bank_norm)
        yield from _logarithm(natural=self.log_mels)
        yield Dct(self.n_mfcc, "ortho" if self.norm else None)


@dataclass
class LfccParams(BandParams):
    n_filter: Count = 128
    norm: Literal["ortho"] | None = "ortho"
    n_lfcc: Count = 40
    dct_type: Literal[2] = 2
    log_lf: bool = False

    renames = {"n_coefficients": "n_lfcc"}
    library_names = _inside("speckwargs", SpectrogramParams)

    def stages(self) -> Iterator[Stage]:
        yield from super().stages()
        yield Mel(self.sample_rate, self.n_filter, self.f_min, self.f_max, "linear")
        yield from _logarithm(natural=self.log_lf)
        yield Dct(self.n_lfcc, self.norm)


def _logarithm(natural: bool) -> list[Stage]:
    """Return the stages of torchaudio's natural logarithm, or else of its decibels."""
    return [Log(offset=1e-6)] if natural else [Log(floor=1e-10, base=10, gain=10), BelowPeak(80)]


@dataclass(frozen=True)
class Naming:
    """How one mapping under `params` names the parameters, including those that it leaves at their defaults."""

    paths: dict[str, KeyPath] = field(default_factory=dict)  # by our name, where the suite has another
    empty_mappings: dict[str, Any] = field(default_factory=dict)  # such as `melkwargs: null`, which is passed on

    def path(self, key: str) -> KeyPath:
        return self.paths.get(key, (key,))

    def can_write(self, key: str) -> bool:
        """Whether the suite has a name for this parameter. Ours may be the library's name for another one."""
        return key in self.paths or (key,) not in self.paths.values()

    def written(self, keywords: dict[str, Any]) -> dict[str, Any]:
        """Return these parameters under the suite's names."""
        found = dict(self.empty_mappings)
        for key, value in keywords.items():
            name, *inner = self.path(key)
            if inner:
                found[name] = (found.get(name) or {}) | {inner[0]: value}
            else:
                found[name] = value
        return found
