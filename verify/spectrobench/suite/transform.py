"""Reading a benchmark's `transform`, which is a name, a list of stages, a `loss` or a `reference`."""

import functools
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from spectrobench.stages import STAGES, JoinEnergy, Log, Pad, Stage, branch_refusal, open_branch
from spectrobench.suite import schema
from spectrobench.suite.array_files import read_array
from spectrobench.suite.fields import Section, UnknownKey, nearest, plain, read
from spectrobench.suite.values import BadValue, Duration, Location, raise_first, resolved
from spectrobench.transforms.chain import Chain, input_port
from spectrobench.transforms.loss import Loss
from spectrobench.transforms.loss_oracle import Term
from spectrobench.transforms.named import CHAIN, LOSS, NAMED, REFERENCE, Default, Definition
from spectrobench.transforms.params import SpectrogramParams
from spectrobench.transforms.reference import Reference
from spectrobench.transforms.training import Network

MAX_STAGES = 32
STFT = "stft"  # short for pad, frame, window and fourier
BY_WORD = {stage.word(): stage for stage in STAGES}
WORDS = (STFT, *BY_WORD)


class TransformReader(ABC):
    """One form of `transform`. It is completed for each point of `params`, whose values are the `keywords`."""

    definition: Definition  # as far as it is known without `params`
    default_n_fft: int | None = None

    @property
    def canonical_text(self) -> str | None:
        """What the suite wrote out, in a form that does not depend on how it was typed. It enters the version hash."""
        return None

    def axes(self, data: Any, location: Location) -> dict[str, list[Any]]:
        """Read one mapping under `params` into a list of values for each key. By default, any key is allowed."""
        return dict(sorted(read(schema.FREE_PARAMS.validate_python, data or {}, location).items()))

    @abstractmethod
    def rate(self, keywords: dict[str, Any], otherwise: int) -> int:
        """Return the sample rate that the transform sets, or `otherwise` if it sets none."""

    @abstractmethod
    def define(self, keywords: dict[str, Any], rate: int, location: Location) -> Definition:
        """Return the definition for the keywords of the mapping at `location`, or raise if they cannot work."""


def reader_for(section: schema.BenchmarkSection, input_rate: int | None, folder: Path) -> TransformReader:
    """The files that stages name are looked for in `folder`."""
    if isinstance(section.transform, str):
        return NamedTransform(section)
    if isinstance(section.transform, list):
        return WrittenChain(section.transform, input_rate, folder)
    if LOSS.name in section.transform:
        return WrittenLoss(section.transform, input_rate, folder)
    return WrittenReference(section.transform)


class NamedTransform(TransformReader):
    def __init__(self, section: schema.BenchmarkSection) -> None:
        definition = NAMED[section.transform]
        if section.layers:
            definition = replace(definition, network=Network(tuple(section.layers)))
        if section.log and definition.log:
            log = _log(section.log, definition.log)
            added = tuple(log if stage is definition.log else stage for stage in definition.added)
            definition = replace(definition, added=added)
        assert definition.params
        self.definition = definition
        self.default_n_fft = getattr(definition.params, "n_fft", None)
        self._params = definition.params

    def axes(self, data: Any, location: Location) -> dict[str, list[Any]]:
        try:
            section = read(schema.params_section(self._params).model_validate, data, location)
        except UnknownKey as error:
            other = self._longer_transform_with(str(error.location[-1]))
            if not other:
                raise
            problem = f"a {self.definition.name} takes no such key. Remove it, or use {other}."
            raise BadValue(error.location, problem) from None
        return {key: [value] for key, value in self.definition.defaults.items()} | section.given

    def rate(self, keywords: dict[str, Any], otherwise: int) -> int:
        params = self._params.of(keywords)
        if any(params.problems()):  # `define` will report them
            return otherwise
        return params.transform().sample_rate or otherwise

    def define(self, keywords: dict[str, Any], rate: int, location: Location) -> Definition:
        params = self._params.of(keywords)
        raise_first(params.conflicts(keywords), location)
        raise_first(params.problems(), location)
        for stage in params.transform().every_stage:
            raise_first(((self._renamed(key), self._renamed(problem)) for key, problem in stage.problems()), location)
        return self.definition

    def _renamed(self, text: str) -> str:
        """Replace the names of a stage's keys by those of the parameters that set them."""
        return re.sub(r"\w+", lambda word: self._params.renames.get(word[0], word[0]), text)

    def _longer_transform_with(self, key: str) -> str | None:
        """Name a transform that extends this one's parameters by the key, as a mel spectrogram does by `n_mels`."""
        if hasattr(self._params, key):
            return None
        for name, other in NAMED.items():
            extends = other.params and issubclass(other.params, self._params)
            if extends and key in schema.params_section(other.params).model_fields:
                return name
        return None


def _log(given: schema.LogSection, default: Log) -> Log:
    offset = given.offset
    if offset is None:
        offset = 0.0 if given.floor else default.offset
    return Log(offset, given.floor, given.base)


def section_of(word: str) -> type[Section]:
    return schema.stft_section() if word == STFT else schema.stage_section(BY_WORD[word])


class _Entry(NamedTuple):
    """One item of a written chain."""

    word: str
    keys: Any
    location: Location


class WrittenChain(TransformReader):
    definition = CHAIN

    def __init__(
        self, entries: list[Any], input_rate: int | None, folder: Path, location: Location = ("transform",)
    ) -> None:
        if not 0 < len(entries) <= MAX_STAGES:
            raise BadValue(location, f"a chain has 1 to {MAX_STAGES} stages; found {len(entries):,}.")
        self._entries = [_read_entry(entry, (*location, index)) for index, entry in enumerate(entries)]
        self._input_rate = input_rate
        self._read_array = functools.cache(functools.partial(read_array, folder))

    @property
    def canonical_text(self) -> str:
        return _canonical([[entry.word, plain(entry.keys or {}, numbers=float)] for entry in self._entries])

    def rate(self, keywords: dict[str, Any], otherwise: int) -> int:
        for entry in self._entries:
            default = getattr(BY_WORD.get(entry.word), "sample_rate", None)
            if default:
                return self._given_keys(entry, keywords, otherwise).get("sample_rate", default)
        return otherwise

    def define(self, keywords: dict[str, Any], rate: int, location: Location) -> Definition:
        return replace(CHAIN, written=self.chain(keywords, rate))

    def chain(self, keywords: dict[str, Any], rate: int) -> Chain:
        stages: list[Stage] = []
        locations: list[Location] = []  # of each stage
        for entry in self._entries:
            for unlinked in self._stages_of(entry, stages, keywords, rate):
                stage = replace(unlinked, given=input_port(stages, unlinked))
                if refusal := branch_refusal(stages, stage):
                    raise BadValue(entry.location, f"{refusal}.")
                raise_first(stage.problems(), entry.location)
                stages.append(stage)
                locations.append(entry.location)
        unjoined = open_branch(stages)
        if unjoined is not None:
            raise BadValue(locations[unjoined], f"the energy is never used. Add `{JoinEnergy.word()}`, or remove this.")
        return Chain(tuple(stages))

    def _stages_of(self, entry: _Entry, before: list[Stage], keywords: dict[str, Any], rate: int) -> Iterable[Stage]:
        if entry.word == STFT:
            if before and before[-1].output.is_framed:
                problem = f"{STFT} takes waveform, but is given {before[-1].output.kind}"
                raise BadValue(entry.location, f"{problem}. Move or remove it.")
            given = self._given_keys(entry, keywords, rate)
            params = SpectrogramParams(**schema.in_samples(given, rate, SpectrogramParams.n_fft, entry.location))
            raise_first(params.problems(), entry.location)
            return params.stft()

        kind = BY_WORD[entry.word]
        port = input_port(before, kind())
        if refusal := kind.refusal(port):
            raise BadValue(entry.location, f"{refusal}.")
        given = self._given_keys(entry, keywords, rate)
        for key, value in given.items():
            if kind is Pad and port.is_framed and isinstance(value, Duration):
                raise BadValue((*entry.location, key), "after `frame`, time is counted in frames. Give their number.")
        if given.get("file"):
            if unused := sorted(given.keys() & {"name", "periodic", "alpha", "beta"}):
                raise BadValue((*entry.location, unused[0]), "the file gives the window's values. Remove it.")
            given["file"] = self._read_array(given["file"], (*entry.location, "file"))
        return [kind(**schema.in_samples(given, rate, SpectrogramParams.n_fft, entry.location))]

    def _given_keys(self, entry: _Entry, keywords: dict[str, Any], rate: int) -> dict[str, Any]:
        section = section_of(entry.word)
        given = read(section.model_validate, resolved(entry.keys, rate, keywords, entry.location), entry.location).given
        if self._input_rate and "sample_rate" in section.model_fields:
            given.setdefault("sample_rate", self._input_rate)
        return given


def _read_entry(entry: Any, location: Location) -> _Entry:
    if isinstance(entry, str):
        entry = {entry: None}
    if not isinstance(entry, dict) or len(entry) != 1:
        raise BadValue(location, "a stage is one word, with its keys indented under it: `- log: {floor: 1e-5}`.")
    word, keys = next(iter(entry.items()))
    if str(word).lower() not in WORDS:
        raise BadValue(location, f'unknown stage "{word!s:.80}". {nearest(word, WORDS)}')
    return _Entry(word.lower(), keys, (*location, word))


def _canonical(data: Any) -> str:
    return json.dumps(data, sort_keys=True, default=repr).lower()


class WrittenLoss(TransformReader):
    definition = LOSS
    _location: Location = ("transform", LOSS.name)

    def __init__(self, given: dict[str, Any], input_rate: int | None, folder: Path) -> None:
        self._terms = read(schema.LossSection.model_validate, given, ("transform",)).loss
        self._chains = [
            _chain_of(term, input_rate, folder, (*self._location, index)) for index, term in enumerate(self._terms)
        ]

    @property
    def canonical_text(self) -> str:
        terms = [{"weight": 1.0} | plain(term, numbers=float) for term in self._terms]
        for term, chain in zip(terms, self._chains):
            if isinstance(chain, WrittenChain):
                term["of"] = chain.canonical_text
        return _canonical(terms)

    def rate(self, keywords: dict[str, Any], otherwise: int) -> int:
        for chain in self._chains:
            rate = chain.rate(keywords, otherwise) if isinstance(chain, WrittenChain) else chain.sample_rate
            if rate and rate != otherwise:
                return rate
        return otherwise

    def define(self, keywords: dict[str, Any], rate: int, location: Location) -> Definition:
        terms = []
        for index, (written, of) in enumerate(zip(self._terms, self._chains)):
            place = (*self._location, index)
            without_chain = resolved(written | {"of": None}, rate, keywords, place)
            given = read(schema.TermSection.model_validate, without_chain, place)
            chain = of.chain(keywords, rate) if isinstance(of, WrittenChain) else of
            if chain.input.is_framed:
                raise BadValue((*place, "of"), "a loss compares waveforms. Put `stft` before `istft`.")
            terms.append(Term(given.distance, given.weight, chain))
        if not any(term.weight for term in terms):
            raise BadValue(self._location, "every weight is zero, so there is nothing to verify. Raise one.")
        return replace(LOSS, written=Loss(tuple(terms)))


def _chain_of(term: dict[str, Any], input_rate: int | None, folder: Path, location: Location) -> WrittenChain | Chain:
    """Read the key `of` of a loss's term. A named front end is taken at its defaults."""
    # The other keys may hold a `$name`, so they are read later, and valid values stand in for them here.
    of = read(schema.TermSection.model_validate, term | {"distance": "l1", "weight": 1}, location).of
    if not isinstance(of, str):
        identity = ["affine"]
        return WrittenChain(of or identity, input_rate, folder, (*location, "of"))
    transform = NAMED[of].build(NAMED[of].defaults, lambda stage: stage)
    if not isinstance(transform, Chain):
        raise BadValue((*location, "of"), f"{of} is a loss itself. Name a front end, or give a list of stages.")
    return transform


class WrittenReference(TransformReader):
    """A reference is not timed, so it has no `canonical_text`, and renaming it cuts no history."""

    def __init__(self, given: dict[str, Any]) -> None:
        self._given = read(schema.ReferenceSection.model_validate, given, ("transform",))
        self.definition = replace(REFERENCE, default=Default(REFERENCE.name, self._given.reference))

    def rate(self, keywords: dict[str, Any], otherwise: int) -> int:
        return _count_or_zero(keywords.get("sample_rate")) or otherwise

    def define(self, keywords: dict[str, Any], rate: int, location: Location) -> Definition:
        reference = Reference(self._given.reference, self._given.takes_target, _count_or_zero(keywords.get("n_fft")))
        return replace(self.definition, written=reference)


def _count_or_zero(value: Any) -> int:
    return value if isinstance(value, int) and value > 0 else 0
