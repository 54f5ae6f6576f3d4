"""A benchmark's `transform`, when it is a list of stages."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, TypeAdapter

from spectrobench.stages import STAGES, JoinEnergy, Log, Pad, Port, Stage, branch_refusal, open_branch
from spectrobench.suite import fields, keys
from spectrobench.suite.schema import BenchmarkSection
from spectrobench.suite.section import Section, UnknownKey, nearest, read
from spectrobench.suite.values import BadValue, Duration, Location, resolved
from spectrobench.transforms.chain import Chain, first_port
from spectrobench.transforms.loss_oracle import DISTANCES
from spectrobench.transforms.loss import Loss
from spectrobench.transforms.loss_oracle import Term
from spectrobench.transforms.named import CHAIN, LOSS, NAMED, REFERENCE, Definition
from spectrobench.transforms.params import SpectrogramParams
from spectrobench.transforms.reference import Reference
from spectrobench.transforms.training import Network

MAX_STAGES = 32
STFT = "stft"  # short for pad, frame, window and fourier
BY_WORD = {stage.word(): stage for stage in STAGES}
WORDS = (STFT, *BY_WORD)


def section_of(word: str) -> type[Section]:
    return keys.of_stft() if word == STFT else keys.of_stage(BY_WORD[word])


def _parameter(value: Any) -> Any:
    """Any plain value. A size is often typed as 512.0, and would be refused so by a factory."""
    if isinstance(value, dict) and "n_fft_ratio" in value:
        return keys.ShareOfNFft.model_validate(value)
    value = fields.plain(value)
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**31 else value


_PARAMETERS = TypeAdapter(
    dict[fields.Identifier, fields.Axis[Annotated[Any, BeforeValidator(_parameter)]]], config={"defer_build": True}
)


class _Entry(NamedTuple):
    word: str
    keys: Any
    location: Location


class FreeParams:
    """Of a transform that the suite writes out, whose `params` may hold any names."""

    usual_n_fft = None

    def axes(self, data: Any, location: Location) -> dict[str, list[Any]]:
        """Of one mapping under `params`."""
        return dict(sorted(read(_PARAMETERS.validate_python, data or {}, location).items()))


class WrittenChain(FreeParams):
    definition = CHAIN

    def __init__(self, entries: list[Any], input_rate: int | None, location: Location = ("transform",)) -> None:
        if not 0 < len(entries) <= MAX_STAGES:
            raise BadValue(location, f"a chain has 1 to {MAX_STAGES} stages; found {len(entries):,}.")
        self._entries = [_entry(entry, (*location, index)) for index, entry in enumerate(entries)]
        self._input_rate = input_rate

    @property
    def recipe(self) -> str:
        """Equal for two ways of typing the same chain."""
        entries = [[entry.word, fields.plain(entry.keys or {}, numbers=float)] for entry in self._entries]
        return json.dumps(entries, sort_keys=True, default=repr).lower()

    def rate(self, keywords: dict[str, Any], otherwise: int) -> int:
        for entry in self._entries:
            if usual := getattr(BY_WORD.get(entry.word), "sample_rate", None):
                return self._given(entry, keywords, otherwise).get("sample_rate", usual)
        return otherwise

    def define(self, keywords: dict[str, Any], rate: int, location: Location) -> Definition:
        return replace(CHAIN, written=self.chain(keywords, rate))

    def chain(self, keywords: dict[str, Any], rate: int) -> Chain:
        stages: list[Stage] = []
        locations: list[Location] = []
        for entry in self._entries:
            port = stages[-1].output if stages else first_port(BY_WORD.get(entry.word, Pad)())
            for stage in self._stages(entry, keywords, rate, port):
                stages.append(replace(stage, given=stages[-1].output if stages else first_port(stage)))
                locations.append(entry.location)
                if refusal := branch_refusal(stages[:-1], stages[-1]):
                    raise BadValue(entry.location, f"{refusal}.")
                for key, problem in stages[-1].problems():
                    raise BadValue((*entry.location, key), problem)
        if (index := open_branch(stages)) is not None:
            raise BadValue(locations[index], f"the energy is never used. Add `{JoinEnergy.word()}`, or remove this.")
        return Chain(tuple(stages))

    def _given(self, entry: _Entry, keywords: dict[str, Any], rate: int) -> dict[str, Any]:
        section = section_of(entry.word)
        given = read(section.model_validate, resolved(entry.keys, rate, keywords, entry.location), entry.location).given
        if self._input_rate and "sample_rate" in section.model_fields:
            given.setdefault("sample_rate", self._input_rate)
        return given

    def _stages(self, entry: _Entry, keywords: dict[str, Any], rate: int, port: Port) -> Iterable[Stage]:
        if entry.word == STFT and port.is_framed:
            raise BadValue(entry.location, f"{STFT} takes waveform, but is given {port.kind}. Move or remove it.")
        if entry.word != STFT and (refusal := BY_WORD[entry.word].refusal(port)):
            raise BadValue(entry.location, f"{refusal}.")
        given = self._given(entry, keywords, rate)
        for key, value in given.items() if port.is_framed and BY_WORD[entry.word] is Pad else ():
            if isinstance(value, Duration):
                raise BadValue((*entry.location, key), "after `frame`, time is counted in frames. Give their number.")
        plain = keys.keywords(given, rate, SpectrogramParams.n_fft, entry.location)
        if entry.word != STFT:
            return [BY_WORD[entry.word](**plain)]
        params = SpectrogramParams(**plain)
        for key, problem in params.problems():
            raise BadValue((*entry.location, key), problem)
        return params.stft()


def _entry(entry: Any, location: Location) -> _Entry:
    if isinstance(entry, str):
        entry = {entry: None}
    if not isinstance(entry, dict) or len(entry) != 1:
        raise BadValue(location, "a stage is one word, with its keys indented under it: `- log: {floor: 1e-5}`.")
    ((word, given),) = entry.items()
    if str(word).lower() not in WORDS:
        raise BadValue(location, f'unknown stage "{word!s:.80}". {nearest(word, WORDS)}')
    return _Entry(word.lower(), given, (*location, word))


MAX_TERMS = 32
_PLACE: Location = ("transform", LOSS.name)
_UNCHANGED = ["affine"]


class TermSection(Section):
    distance: Annotated[str, fields.one_of(DISTANCES), fields.Word]
    weight: fields.Amount = 1.0
    of: fields.NameOrChain | None = Field(default=None, description="Without it, the waveforms are compared.")


class LossSection(Section):
    loss: Annotated[fields.Many[dict[str, Any]], Field(min_length=1, max_length=MAX_TERMS)]


class WrittenLoss(FreeParams):
    definition = LOSS

    def __init__(self, given: dict[str, Any], input_rate: int | None) -> None:
        self._terms = read(LossSection.model_validate, given, ("transform",)).loss
        self._chains = [_chain(term, input_rate, (*_PLACE, index)) for index, term in enumerate(self._terms)]

    @property
    def recipe(self) -> str:
        terms = [{"weight": 1.0} | fields.plain(term, numbers=float) for term in self._terms]
        for term, chain in zip(terms, self._chains):
            term["of"] = chain.recipe if isinstance(chain, WrittenChain) else term["of"]
        return json.dumps(terms, sort_keys=True, default=repr).lower()

    def rate(self, keywords: dict[str, Any], otherwise: int) -> int:
        rates = (
            each.rate(keywords, otherwise) if isinstance(each, WrittenChain) else each.sample_rate
            for each in self._chains
        )
        return next((rate for rate in rates if rate and rate != otherwise), otherwise)

    def define(self, keywords: dict[str, Any], rate: int, location: Location) -> Definition:
        terms = []
        for index, (written, of) in enumerate(zip(self._terms, self._chains)):
            place = (*_PLACE, index)
            given = read(TermSection.model_validate, resolved(written | {"of": None}, rate, keywords, place), place)
            chain = of.chain(keywords, rate) if isinstance(of, WrittenChain) else of
            if chain.input.is_framed:
                raise BadValue((*place, "of"), "a loss compares waveforms. Put `stft` before `istft`.")
            terms.append(Term(given.distance, given.weight, chain))
        if not any(term.weight for term in terms):
            raise BadValue(_PLACE, "every weight is zero, so there is nothing to verify. Raise one.")
        return replace(LOSS, written=Loss(tuple(terms)))


def _chain(term: dict[str, Any], input_rate: int | None, location: Location) -> WrittenChain | Chain:
    """A named front end is taken at its defaults. The other keys may hold a $name, and are read later."""
    of = read(TermSection.model_validate, term | {"distance": "l1", "weight": 1}, location).of
    if not isinstance(of, str):
        return WrittenChain(of or _UNCHANGED, input_rate, (*location, "of"))
    transform = NAMED[of].build(NAMED[of].defaults, lambda stage: stage)
    if not isinstance(transform, Chain):
        raise BadValue((*location, "of"), f"{of} is a loss itself. Name a front end, or give a list of stages.")
    return transform


class ReferenceSection(Section):
    reference: fields.Factory = Field(description="Builds slow, plain torch code that stands in for the oracle.")
    takes_target: bool = Field(default=False, description="It is a loss, called as f(prediction, target).")


class WrittenReference(FreeParams):
    recipe = None  # the reference is not timed, so renaming it cuts no history

    def __init__(self, given: dict[str, Any]) -> None:
        self._given = read(ReferenceSection.model_validate, given, ("transform",))
        self.definition = replace(REFERENCE, default=(REFERENCE.name, self._given.reference))

    def rate(self, keywords: dict[str, Any], otherwise: int) -> int:
        return _count(keywords.get("sample_rate")) or otherwise

    def define(self, keywords: dict[str, Any], rate: int, location: Location) -> Definition:
        reference = Reference(self._given.reference, self._given.takes_target, _count(keywords.get("n_fft")))
        return replace(self.definition, written=reference)


def _count(value: Any) -> int:
    return value if isinstance(value, int) and value > 0 else 0


class NamedTransform:
    recipe = None

    def __init__(self, section: BenchmarkSection) -> None:
        definition = NAMED[section.transform]
        if section.layers:
            definition = replace(definition, network=Network(tuple(section.layers)))
        if (given := section.log) and (usual := definition.log):
            unsaid = 0.0 if given.floor else usual.offset
            log = Log(unsaid if given.offset is None else given.offset, given.floor, given.base)
            definition = replace(definition, added=tuple(log if each is usual else each for each in definition.added))
        assert definition.params
        self.definition, self._params = definition, definition.params
        self.usual_n_fft = getattr(self._params, "n_fft", None)

    def axes(self, data: Any, location: Location) -> dict[str, list[Any]]:
        """Of one mapping under `params`."""
        try:
            section = read(keys.of_params(self._params).model_validate, data, location)
        except UnknownKey as error:
            raise self._key_of_a_longer_transform(error.location) or error from None
        return {key: [value] for key, value in self.definition.defaults.items()} | section.given

    def rate(self, keywords: dict[str, Any], otherwise: int) -> int:
        params = self._params.of(keywords)
        return otherwise if any(params.problems()) else params.transform().sample_rate or otherwise

    def define(self, keywords: dict[str, Any], rate: int, location: Location) -> Definition:
        params = self._params.of(keywords)
        for key, problem in (*params.conflicts(keywords), *params.problems()):
            raise BadValue((*location, key), problem)
        for stage in params.transform().every_stage:
            for key, problem in stage.problems():
                in_its_words = re.sub(r"\w+", lambda word: params.renames.get(word[0], word[0]), problem)
                raise BadValue((*location, params.renames.get(key, key)), in_its_words)
        return self.definition

    def _key_of_a_longer_transform(self, location: Location) -> BadValue | None:
        key = str(location[-1])
        for name, other in NAMED.items():
            is_longer = other.params and issubclass(other.params, self._params) and not hasattr(self._params, key)
            if is_longer and key in keys.of_params(other.params).model_fields:
                return BadValue(location, f"a {self.definition.name} takes no such key. Remove it, or use {name}.")
        return None
