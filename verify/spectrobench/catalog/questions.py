"""The checks, in the order in which they run. Each is answered by the file of its name in `worker/checks`.

One that has nothing to ask of a case, as `lengths` of a batch that is not ragged, is left out of its verdict.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

# What an implementation may declare under `unsupported`, besides modes.
FEATURES = ("float64", "second_order", "ranks", "odd_sizes", "backward", "cpu", "cuda", "mps")


class Tier(Enum):
    PREMISE = auto()  # if it fails, there is nothing to judge the implementation by
    CORE = auto()  # an exception here makes the case an error
    DEFAULT = auto()  # asked only once the result is right; before that they would repeat the same fault
    SMALL = auto()  # asked of `Case.small`, in a process of their own
    OPT_IN = auto()  # under `extra_checks`
    TIMED = auto()  # asked by each process that has timed the case


@dataclass(frozen=True)
class Question:
    name: str
    asks: str
    tier: Tier = Tier.DEFAULT
    needs: tuple[str, ...] = ()  # features of the implementation, mode and device
    hint: str | None = None  # the feature to declare unsupported, if it fails by design
    has_tolerance: bool = True
    is_about_the_timed_call: bool = False  # then even a known issue withholds the timing
    stops_the_rest: bool = False  # if it fails, only the core checks run


_FIRST, _SECOND = ("backward",), ("backward", "second_order")
_timed_call = partial(Question, is_about_the_timed_call=True)
_torchs_own = partial(Question, tier=Tier.SMALL, has_tolerance=False)

_QUESTIONS = (
    _timed_call("reference", "Can the reference stand in for the oracle?", Tier.PREMISE, has_tolerance=False),
    _timed_call("value", "Are the values right?", Tier.CORE, stops_the_rest=True),
    _timed_call("gradient", "Is the gradient right?", Tier.CORE, _FIRST, stops_the_rest=True),
    _timed_call("determinism", "Does the same input give the same result?", Tier.CORE),
    _timed_call("sensitivity", "Would a small error have been caught?", has_tolerance=False),
    Question("purity", "Does a call leave its arguments and earlier results alone?"),
    Question("zero_gradient", "Is the gradient zero wherever nothing flows?", needs=_FIRST, has_tolerance=False),
    Question("second_order", "Is the gradient's own derivative right?", needs=_SECOND, hint="second_order"),
    Question("finite_differences", "Does backward match forward?", needs=(*_FIRST, "float64"), hint="float64"),
    Question("levels", "Is it finite and right at every loudness?"),
    Question("layout", "Do strides and clip length leave it right?", needs=("other_shapes",)),
    Question("ranks", "Are ranks 1 to 4 handled?", needs=("ranks",), hint="ranks"),
    Question("lengths", "Is each row of a ragged batch right, whatever lies in the padding?"),
    Question("target", "Is a loss right for every kind of target?"),
    Question("parameters", "Does each trainable parameter get its gradient?"),
    _torchs_own("gradcheck", "Does torch's own check agree?", needs=(*_FIRST, "float64")),
    _torchs_own(
        "gradgradcheck", "And in second order?", needs=(*_FIRST, "float64", "second_order"), hint="second_order"
    ),
    Question("subnormals", "Is a tone that decays through the subnormal range handled?", Tier.OPT_IN),
    Question("second_order_at_silence", "Is the second order right on zeros?", Tier.OPT_IN, _SECOND),
    _timed_call("after_timing", "Was the last timed call still right?", Tier.TIMED, has_tolerance=False),
)
QUESTIONS = {question.name: question for question in _QUESTIONS}
ABOUT_THE_TIMED_CALL = {question.name for question in _QUESTIONS if question.is_about_the_timed_call}


def in_tier(tier: Tier) -> list[Question]:
    return [question for question in _QUESTIONS if question.tier is tier]
