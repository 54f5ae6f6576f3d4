"""The checks, in the order in which they run. Each is answered by the file of its name in `worker/checks`.

One that has nothing to ask of a case, as `lengths` of a batch that is not ragged, is left out of its verdict.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

# What an implementation may declare under `unsupported`, besides modes.
FEATURES = (
    "float64",
    "second_order",
    "ranks",
    "strided",
    "other_shapes",
    "odd_sizes",
    "backward",
    "cpu",
    "cuda",
    "mps",
)
ALL = "all"  # under `extra_checks`


class Tier(Enum):
    PREMISE = auto()  # if it fails, there is nothing to judge the implementation by
    CORE = auto()  # an exception here makes the case an error
    DEFAULT = auto()  # asked only once the result is right; before that they would repeat the same fault
    SECOND = auto()  # asked by a second process, whose crash is not the case's
    SMALL = auto()  # asked of `Case.small`, in a process of their own
    OPT_IN = auto()  # under `extra_checks`
    TIMED = auto()  # asked by each process that has timed the case


@dataclass(frozen=True)
class Question:
    name: str
    asks: str
    tier: Tier = Tier.DEFAULT
    needs: tuple[str, ...] = ()  # features of the implementation, mode and device
    hint: str = ""  # the feature to declare unsupported, if it raises by design
    has_tolerance: bool = True
    is_about_the_timed_call: bool = False  # then even a known issue withholds the timing
    stops_the_rest: bool = False  # if it fails, only the core checks run
    is_about_the_chain: bool = False  # a suite that describes another function can be why it fails


_FIRST, _SECOND = ("backward",), ("backward", "second_order")
_CALLS, _SMALL = ("other_calls",), (*_FIRST, "float64", "other_shapes")
_timed_call = partial(Question, is_about_the_timed_call=True)
_of_the_chain = partial(Question, is_about_the_chain=True)
_torchs_own = partial(Question, tier=Tier.SMALL, has_tolerance=False)

_QUESTIONS = (
    _timed_call("reference", "Can the reference stand in for the oracle?", Tier.PREMISE, has_tolerance=False),
    _timed_call("value", "Are the values right?", Tier.CORE, stops_the_rest=True, is_about_the_chain=True),
    _timed_call("gradient", "Is the gradient right?", Tier.CORE, _FIRST, stops_the_rest=True, is_about_the_chain=True),
    _timed_call("determinism", "Does the same input give the same result?", Tier.CORE),
    _timed_call("sensitivity", "Would a small error have been caught?", has_tolerance=False),
    Question("purity", "Does a call leave its arguments and earlier results alone?"),
    Question("zero_gradient", "Is the gradient zero wherever nothing flows?", needs=_FIRST, has_tolerance=False),
    _of_the_chain("second_order", "Is the gradient's own derivative right?", needs=_SECOND, hint="second_order"),
    Question("finite_differences", "Does backward match forward?", needs=(*_FIRST, "float64")),
    _of_the_chain("levels", "Is it finite and right at every loudness?"),
    _of_the_chain("layout", "Do strides and clip length leave it right?"),
    _of_the_chain("ranks", "Are ranks 1 to 4 handled?", needs=("ranks",)),
    _of_the_chain("lengths", "Is each row of a ragged batch right, whatever lies in the padding?"),
    _of_the_chain("target", "Is a loss right for every kind of target?"),
    Question("parameters", "Does each trainable parameter get its gradient?"),
    _of_the_chain("quiet_cells", "Is each cell right for its own size?", needs=("full_precision",)),
    _of_the_chain("shapes", "Is it right where tiles end and plans change?", needs=("other_shapes",)),
    _of_the_chain("views", "Is it right for views of other tensors?", needs=_CALLS),
    Question("live_results", "Are many results right while all are held?"),
    Question("non_finite", "Do NaN and infinity stay where they belong?"),
    Question("process", "Do importing, building and calling leave the process as it was?", has_tolerance=False),
    Question("life", "Does it stay right through a module's life?", needs=_CALLS),
    Question("siblings", "Is it right beside an instance with one parameter changed?", Tier.SECOND, _CALLS),
    _torchs_own("gradcheck", "Does torch's own check agree?", needs=_SMALL),
    _torchs_own("gradgradcheck", "And in second order?", needs=(*_SMALL, "second_order"), hint="second_order"),
    _of_the_chain("subnormals", "Is a tone that decays through the subnormal range handled?", Tier.OPT_IN),
    Question("second_order_at_silence", "Is the second order right on zeros?", Tier.OPT_IN, _SECOND),
    Question("default_dtype", "Is it right under another default dtype?", Tier.OPT_IN, _CALLS),
    Question("two_threads", "Is it right when two threads call it at once?", Tier.OPT_IN, _CALLS),
    Question("endurance", "Are memory and results steady over hundreds of calls?", Tier.OPT_IN, _CALLS),
    Question("forward_mode", "Is the forward-mode derivative right?", Tier.OPT_IN, (*_FIRST, *_CALLS)),
    Question("in_place", "Is the gradient right or refused after a change in place?", Tier.OPT_IN, (*_FIRST, *_CALLS)),
    Question("huge_clip", "Is it right past 2^24 samples?", Tier.OPT_IN, ("other_shapes",)),
    _timed_call("after_timing", "Was the last timed call still right?", Tier.TIMED, has_tolerance=False),
)
QUESTIONS = {question.name: question for question in _QUESTIONS}
ABOUT_THE_TIMED_CALL = {question.name for question in _QUESTIONS if question.is_about_the_timed_call}


def in_tier(tier: Tier) -> list[Question]:
    return [question for question in _QUESTIONS if question.tier is tier]
