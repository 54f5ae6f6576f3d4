"""A benchmark's `transform`, when it is a list of stages."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, TypeAdapter

from spectrobench.stages import STAGES, JoinEnergy, Pad, Port, Stage, branch_refusal, open_branch
from spectrobench.suite import fields, keys
from spectrobench.suite.section import Section, nearest, read
from spectrobench.suite.values import BadValue, Duration, Location, resolved
from spectrobench.transforms.chain import Chain, first_port
from spectrobench.transforms.named import CHAIN, Definition
from spectrobench.transforms.params import SpectrogramParams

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
