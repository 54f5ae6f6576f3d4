"""A benchmark's `transform`, when it is a list of terms under `loss`."""

import json
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from spectrobench.suite import fields
from spectrobench.suite.chain import FreeParams, WrittenChain
from spectrobench.suite.section import Section, read
from spectrobench.suite.values import BadValue, Location, resolved
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.distances import DISTANCES
from spectrobench.transforms.loss import Loss
from spectrobench.transforms.loss_oracle import Term
from spectrobench.transforms.named import LOSS, NAMED, Definition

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
