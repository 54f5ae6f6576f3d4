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
class CheckDefinition:
    name: str
    asks: str
    tier: Tier = Tier.DEFAULT
    needs: tuple[str, ...] = ()  # features of the implementation, mode and device
    hint: str = ""  # the feature to declare unsupported, if it raises by design
    has_tolerance: bool = True
    is_about_the_timed_call: bool = False  # then even a known issue withholds the timing
    stops_the_rest: bool = False  # if it fails, only the core checks run
    is_about_the_chain: bool = False  # a suite that describes another function can be why it fails
    timed_quantity: str = ""  # "value" or "gradient", for the checks that compare that very result of the timed call
    is_about_parameters: bool = False  # it is about the timed call where that makes the parameters' gradients
    shows_randomness: bool = False  # a random result, as from dither, fails it
    shows_floors: bool = False  # it runs at every loudness, so a chain that passes has the right floors
    shows_masking: bool = False  # it shows how the padding of a ragged batch is treated
    starts_in_inference_mode: bool = False  # its first call is under inference_mode, and must be the process's first
    silently_lacked: str = ""  # a feature whose absence may give a wrong result here, and no exception
    is_diagnosed: bool = False  # a failure starts the search for a cause
    also_waives: tuple[str, ...] = ()  # checks that a known issue on this one covers too, while this one fails

    def withholds_timing(self, parameter_gradients: bool) -> bool:
        """Whether a failure keeps the case from being timed, even as a known issue."""
        return self.is_about_the_timed_call or (self.is_about_parameters and parameter_gradients)


_FIRST, _SECOND = ("backward",), ("backward", "second_order")
_CALLS, _SMALL = ("other_calls",), (*_FIRST, "float64", "other_shapes")
_timed_call = partial(CheckDefinition, is_about_the_timed_call=True)
_of_the_chain = partial(CheckDefinition, is_about_the_chain=True)
_torchs_own = partial(CheckDefinition, tier=Tier.SMALL, has_tolerance=False)

_CHECKS = (
    _timed_call("reference", "Can the reference stand in for the oracle?", Tier.PREMISE, has_tolerance=False),
    _timed_call(
        "value",
        "Are the values right?",
        Tier.CORE,
        stops_the_rest=True,
        is_about_the_chain=True,
        timed_quantity="value",
        is_diagnosed=True,
        also_waives=("gradient",),
    ),
    _timed_call(
        "gradient",
        "Is the gradient right?",
        Tier.CORE,
        _FIRST,
        stops_the_rest=True,
        is_about_the_chain=True,
        timed_quantity="gradient",
        is_diagnosed=True,
    ),
    _timed_call(
        "determinism", "Does the same input give the same result?", Tier.CORE, shows_randomness=True, is_diagnosed=True
    ),
    _timed_call("sensitivity", "Would a small error have been caught?", has_tolerance=False),
    CheckDefinition("purity", "Does a call leave its arguments and earlier results alone?"),
    CheckDefinition("zero_gradient", "Is the gradient zero wherever nothing flows?", needs=_FIRST, has_tolerance=False),
    _of_the_chain("second_order", "Is the gradient's own derivative right?", needs=_SECOND, hint="second_order"),
    CheckDefinition("finite_differences", "Does backward match forward?", needs=(*_FIRST, "float64")),
    _of_the_chain("levels", "Is it finite and right at every loudness?", shows_floors=True, is_diagnosed=True),
    _of_the_chain("layout", "Do strides and clip length leave it right?"),
    _of_the_chain("ranks", "Are ranks 1 to 4 handled?", needs=("ranks",), silently_lacked="ranks"),
    _of_the_chain("lengths", "Is each row of a ragged batch right, whatever lies in the padding?", shows_masking=True),
    _of_the_chain("target", "Is a loss right for every kind of target?"),
    CheckDefinition("parameters", "Does each trainable parameter get its gradient?", is_about_parameters=True),
    _of_the_chain("quiet_cells", "Is each cell right for its own size?", needs=("full_precision",), is_diagnosed=True),
    _of_the_chain("shapes", "Is it right where tiles end and plans change?", needs=("other_shapes",)),
    _of_the_chain("views", "Is it right for views of other tensors?", needs=_CALLS),
    CheckDefinition("live_results", "Are many results right while all are held?"),
    CheckDefinition("non_finite", "Do NaN and infinity stay where they belong?"),
    CheckDefinition("process", "Do importing, building and calling leave the process as it was?", has_tolerance=False),
    CheckDefinition("life", "Does it stay right through a module's life?", starts_in_inference_mode=True, needs=_CALLS),
    CheckDefinition("siblings", "Is it right beside an instance with one parameter changed?", Tier.SECOND, _CALLS),
    _torchs_own("gradcheck", "Does torch's own check agree?", needs=_SMALL),
    _torchs_own("gradgradcheck", "And in second order?", needs=(*_SMALL, "second_order"), hint="second_order"),
    _of_the_chain("subnormals", "Is a tone that decays through the subnormal range handled?", Tier.OPT_IN),
    CheckDefinition("second_order_at_silence", "Is the second order right on zeros?", Tier.OPT_IN, _SECOND),
    CheckDefinition("default_dtype", "Is it right under another default dtype?", Tier.OPT_IN, _CALLS),
    CheckDefinition("two_threads", "Is it right when two threads call it at once?", Tier.OPT_IN, _CALLS),
    CheckDefinition("endurance", "Are memory and results steady over hundreds of calls?", Tier.OPT_IN, _CALLS),
    CheckDefinition("forward_mode", "Is the forward-mode derivative right?", Tier.OPT_IN, (*_FIRST, *_CALLS)),
    CheckDefinition(
        "in_place", "Is the gradient right or refused after a change in place?", Tier.OPT_IN, (*_FIRST, *_CALLS)
    ),
    CheckDefinition("huge_clip", "Is it right past 2^24 samples?", Tier.OPT_IN, ("other_shapes",)),
    _timed_call("after_timing", "Was the last timed call still right?", Tier.TIMED, has_tolerance=False),
)
CHECKS = {question.name: question for question in _CHECKS}
ABOUT_THE_TIMED_CALL = {question.name for question in _CHECKS if question.is_about_the_timed_call}


def in_tier(tier: Tier) -> list[CheckDefinition]:
    return [question for question in _CHECKS if question.tier is tier]
