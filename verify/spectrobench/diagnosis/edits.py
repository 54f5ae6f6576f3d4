"""The usual conventions of losses and inverses, whose results have no frames to fit a chain to."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, get_args

from spectrobench.diagnosis.moves.gains import NORMALISATIONS
from spectrobench.diagnosis.moves.shape import USUAL_F_MINS
from spectrobench.diagnosis.recipe import GEOMETRY, Recipe
from spectrobench.stages import TorchPadMode, TorchWindow
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.loss import Loss
from spectrobench.transforms.loss_oracle import Term
from spectrobench.transforms.transform import Transform

TERM = "term"  # the role of an edit to the distance
EPSILONS = (*(float(f"1e-{digits}") for digits in range(3, 13)), 2.0**-23)
# These are tried together: while one is wrong, getting another right gains nothing.
BANKS: dict[str, tuple[Any, ...]] = {
    "mel_scale": ("slaney", "htk"),
    "f_min": USUAL_F_MINS,
    "f_max": (None, 7600.0, 8000.0, 12000.0),
}


class Edit(NamedTuple):
    """Sets keys of every stage in that role."""

    role: str
    keys: dict[str, Any]


def _choices(role: str, key: str, values: Iterable[Any]) -> list[Edit]:
    return [Edit(role, {key: value}) for value in values]


def _guards(role: str, added: str) -> list[Edit]:
    pairs = [(0.0, 0.0), *((0.0, each) for each in EPSILONS), *((each, 0.0) for each in EPSILONS)]
    return [Edit(role, {added: epsilon, "floor": floor}) for epsilon, floor in pairs]


_CENTRINGS = (True, False, "same")
_WINDOW_GAINS, _BANK_GAINS = (
    _choices("window", "normalized", NORMALISATIONS),
    _choices("mel", "norm", (None, "slaney")),
)
# Each list holds the alternatives for one convention. Those that change the result most come first.
OF_SHAPE = [
    _choices(GEOMETRY, "center", _CENTRINGS),
    [
        *_choices("mel", "f_max", BANKS["f_max"]),  # alone too, since the suite's f_min may be none of the usual ones
        *(Edit("mel", dict(zip(BANKS, values))) for values in itertools.product(*BANKS.values())),
    ],
    _choices("power", "exponent", (1.0, 2.0)),
    _choices("window", "length", (None,)),
    _choices("window", "name", get_args(TorchWindow)),
    _choices(TERM, "distance", ("l1", "l2")),
    _choices(GEOMETRY, "pad_mode", get_args(TorchPadMode)),
    _choices("window", "periodic", (True, False)),
    _choices("log", "base", (10.0, 2.0)),
    _WINDOW_GAINS,
    _BANK_GAINS,
    _choices("istft", "center", _CENTRINGS),
    _choices("istft", "normalized", NORMALISATIONS),
    _choices("istft", "win_length", (None,)),
    _choices("istft", "window", get_args(TorchWindow)),
    _choices("istft", "periodic", (True, False)),
]
_OF_BINS, _OF_BANDS = [*_WINDOW_GAINS, *_guards("power", "add")], [*_BANK_GAINS, *_guards("log", "offset")]
# A gain moves a floor. One floor can pass for the other, so each is tried alone before both together.
OF_LEVEL = [[*_OF_BINS, *_OF_BANDS], _OF_BINS, _OF_BANDS]


def edited(transform: Transform, edits: Sequence[Edit]) -> Transform:
    """Of a loss or a chain."""
    if isinstance(transform, Loss):
        return edited_loss(transform, edits)
    return reduce(_chain, edits, transform.chains[0])


def edited_loss(loss: Loss, edits: Sequence[Edit]) -> Loss:
    return Loss(tuple(reduce(_term, edits, term) for term in loss.terms))


def _term(term: Term, edit: Edit) -> Term:
    if edit.role != TERM:
        return replace(term, of=_chain(term.of, edit))
    return term if term.distance == "relative" else replace(term, **edit.keys)


def _chain(chain: Chain, edit: Edit) -> Chain:
    if edit.role == GEOMETRY:
        recipe = Recipe.of(chain)
        return recipe.set(GEOMETRY, **edit.keys).chain if recipe else chain
    return chain.with_stages(lambda stage: replace(stage, **edit.keys) if stage.word() == edit.role else stage)
