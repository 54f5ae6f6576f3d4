"""The table of checks, in the order in which they run.

A check is the function of its name in `worker/checks`. It lies in the file of that name too, unless its row gives
another `file`. A check that yields nothing for a case, as `lengths` does for a batch that is not ragged, is left out
of the case's verdict.
"""

from dataclasses import dataclass
from enum import Enum, auto

# The features that an implementation may declare under `unsupported`, besides modes.
FEATURES = (
    "float64",
    "second_order",
    "ranks",
    "strided",
    "other_shapes",
    "other_chunks",
    "odd_sizes",
    "backward",
    "cpu",
    "cuda",
    "mps",
)
# The features that a check may need too, but that only a mode or a kind of implementation can lack.
IMPLICIT_FEATURES = (
    "other_calls",  # it can be called in other ways than the timed one: on views, in another dtype, from two threads
    "full_precision",  # it computes in the case's own dtype
    "second_backward",  # its graph survives one backward
    "autograd.grad",  # its graph works with `torch.autograd.grad`, and not only with `backward`
    "module_moves",  # if it is a module, it computes in the dtype that the module is moved to
    "training",  # it can run inside a training step
    "device_measures",  # on a GPU, torch's events and allocator see its work
    "torch_tensors",  # it takes torch's own tensors
    "factory",  # it is built from parameters
    "peak_memory",  # the memory that one call needs can be measured
    "batches",  # the rows of a batch run in one process, so that they cost little and can affect each other
    "shared_process",  # it runs in the worker's process, where it can touch tensors and keep state between calls
    "visible_memory",  # its arrays lie in memory that spectrobench can put guards around
    "joint_rows",  # the rows of a batch go through one instance of it, which is not so where each has its own stream
    "many_lengths",  # a clip of a new length costs no compilation
    "whole_results",  # one call returns the result for a whole clip
)
ALL = "all"  # under `extra_checks`, this stands for every opt-in check


class Tier(Enum):
    """When a check runs, and in which process."""

    MEMORY = auto()  # before all others, in a process of its own. If it fails, no result can be trusted
    PREMISE = auto()  # first in the main process. If it fails, there is nothing to judge the implementation by
    CORE = auto()  # next. An exception here makes the case an error
    DEFAULT = auto()  # only once the result is right, since before that it would repeat the same fault
    SECOND = auto()  # in a second process, whose crash is not held against the case
    SMALL = auto()  # on `Case.small`, in a process of its own
    OPT_IN = auto()  # after the default checks, if the suite lists it under `extra_checks`
    TIMED = auto()  # in each process that has timed the case


class RunsOn(Enum):
    """Which trial a check's function is given.

    The two differ only for a training step, whose timed call takes a network's weights and not audio.
    """

    FRONT_END = auto()  # the part that takes audio of any length and level
    TIMED_CALL = auto()  # the whole of what is timed
    BOTH = auto()  # two arguments: the timed call, and then the front end


@dataclass(frozen=True, kw_only=True)
class CheckDefinition:
    name: str
    asks: str  # what the docs say that it finds out
    file: str = ""  # the module in `worker/checks` that holds its function, if that is not the module of its name
    tier: Tier = Tier.DEFAULT
    runs_on: RunsOn = RunsOn.FRONT_END
    needs: tuple[str, ...] = ()  # it is unsupported if the subject lacks one of these features
    hint: str = ""  # the feature to declare unsupported, if the check raises by design
    silently_lacked: str = ""  # a feature whose absence may give a wrong result here, and no exception
    has_tolerance: bool = True  # a suite may give it a tolerance
    compares_each_cell: bool = False  # its tolerance is relative to one cell, and not to a whole row
    timed_quantity: str = ""  # "value" or "gradient", if it compares that very result of the timed call
    is_about_the_timed_call: bool = False  # if it fails, even a known issue withholds the timing
    is_about_parameters: bool = False  # the same, but only where the timed call makes the parameters' gradients
    fails_under_another_chain: bool = False  # right code fails it too, if the suite describes another function
    # Under the right chain, one defect of the code may still give wrong values on this many of its probes.
    probes_of_one_defect: int = 0
    is_diagnosed: bool = False  # a failure starts the search for a cause
    shows_randomness: bool = False  # a random result, as from dither, fails it
    shows_floors: bool = False  # it runs at every loudness, so a chain that passes has the right floors
    shows_missing_features: bool = False  # it is quick, and often fails for a feature that the code lacks
    shows_masking: bool = False  # it shows how the padding of a ragged batch is treated
    starts_in_inference_mode: bool = False  # its first call is under inference_mode, and must be the process's first
    stops_the_rest: bool = False  # if it fails, no check after the core ones runs
    also_waives: tuple[str, ...] = ()  # while it fails, a known issue on it covers these checks too

    def withholds_timing(self, parameter_gradients: bool) -> bool:
        """Whether a failure keeps the case from being timed, even as a known issue."""
        return self.is_about_the_timed_call or (self.is_about_parameters and parameter_gradients)


_CHECKS = (
    CheckDefinition(
        name="memory",
        asks="Does it stay inside its tensors, and read nothing that was never written?",
        tier=Tier.MEMORY,
        needs=("visible_memory",),
        has_tolerance=False,
    ),
    CheckDefinition(
        name="reference",
        asks="Can the reference stand in for the oracle?",
        tier=Tier.PREMISE,
        runs_on=RunsOn.TIMED_CALL,
        has_tolerance=False,
        is_about_the_timed_call=True,
    ),
    CheckDefinition(
        name="value",
        asks="Are the values right?",
        file="timed_call",
        tier=Tier.CORE,
        runs_on=RunsOn.TIMED_CALL,
        timed_quantity="value",
        is_about_the_timed_call=True,
        fails_under_another_chain=True,
        is_diagnosed=True,
        stops_the_rest=True,
        also_waives=("gradient",),
    ),
    CheckDefinition(
        name="gradient",
        asks="Is the gradient right?",
        file="timed_call",
        tier=Tier.CORE,
        runs_on=RunsOn.TIMED_CALL,
        needs=("backward",),
        timed_quantity="gradient",
        is_about_the_timed_call=True,
        fails_under_another_chain=True,
        is_diagnosed=True,
        stops_the_rest=True,
    ),
    CheckDefinition(
        name="determinism",
        asks="Does the same input give the same result?",
        tier=Tier.CORE,
        runs_on=RunsOn.TIMED_CALL,
        is_about_the_timed_call=True,
        is_diagnosed=True,
        shows_randomness=True,
    ),
    CheckDefinition(
        name="sensitivity",
        asks="Would a small error have been caught?",
        file="timed_call",
        runs_on=RunsOn.TIMED_CALL,
        has_tolerance=False,
        is_about_the_timed_call=True,
    ),
    CheckDefinition(
        name="purity",
        asks="Does a call leave its arguments and earlier results alone?",
        runs_on=RunsOn.BOTH,
        needs=("shared_process",),
    ),
    CheckDefinition(
        name="zero_gradient",
        asks="Is the gradient zero wherever nothing flows?",
        runs_on=RunsOn.BOTH,
        needs=("backward",),
        has_tolerance=False,
    ),
    CheckDefinition(
        name="second_order",
        asks="Is the gradient's own derivative right?",
        file="derivatives",
        runs_on=RunsOn.BOTH,
        needs=("backward", "second_order"),
        hint="second_order",
        shows_missing_features=True,
        fails_under_another_chain=True,
    ),
    CheckDefinition(
        name="finite_differences",
        asks="Does backward match forward?",
        runs_on=RunsOn.BOTH,
        needs=("backward", "float64"),
    ),
    CheckDefinition(
        name="levels",
        asks="Is it finite and right at every loudness?",
        fails_under_another_chain=True,
        is_diagnosed=True,
        probes_of_one_defect=2,  # one level, and the batch that holds every level
        shows_floors=True,
    ),
    CheckDefinition(
        name="layout",
        asks="Do strides and clip length leave it right?",
        probes_of_one_defect=3,  # its three kinds of stride
        fails_under_another_chain=True,
    ),
    CheckDefinition(
        name="ranks",
        asks="Is it right for inputs with one to four axes?",
        file="shapes",
        needs=("ranks",),
        silently_lacked="ranks",
        shows_missing_features=True,
        fails_under_another_chain=True,
    ),
    CheckDefinition(
        name="lengths",
        asks="Is each row of a ragged batch right, whatever lies in the padding?",
        fails_under_another_chain=True,
        shows_masking=True,
    ),
    CheckDefinition(
        name="chunking",
        asks="Does every way of cutting the clip give the same frames?",
        fails_under_another_chain=True,
    ),
    CheckDefinition(
        name="target",
        asks="Is a loss right for every kind of target?",
        fails_under_another_chain=True,
    ),
    CheckDefinition(
        name="parameters",
        asks="Does each trainable parameter get its gradient?",
        is_about_parameters=True,
    ),
    CheckDefinition(
        name="quiet_cells",
        asks="Is each cell right for its own size?",
        needs=("full_precision",),
        compares_each_cell=True,
        probes_of_one_defect=1,
        fails_under_another_chain=True,
        is_diagnosed=True,
    ),
    CheckDefinition(
        name="shapes",
        asks="Is it right where tiles end and plans change?",
        probes_of_one_defect=8,  # the shortest clips, or the batches
        needs=("other_shapes",),
        fails_under_another_chain=True,
    ),
    CheckDefinition(
        name="views",
        asks="Is it right for views of other tensors?",
        probes_of_one_defect=4,
        file="layout",
        needs=("other_calls",),
        fails_under_another_chain=True,
    ),
    CheckDefinition(
        name="live_results",
        asks="Are many results right while all are held?",
        file="many_calls",
        needs=("shared_process",),
    ),
    CheckDefinition(
        name="non_finite",
        asks="Do NaN and infinity stay where they belong?",
    ),
    CheckDefinition(
        name="process",
        asks="Do importing, building and calling leave the process as it was?",
        runs_on=RunsOn.BOTH,
        needs=("shared_process",),
        has_tolerance=False,
    ),
    CheckDefinition(
        name="life",
        asks="Does it stay right through a module's life?",
        needs=("other_calls",),
        starts_in_inference_mode=True,
    ),
    CheckDefinition(
        name="siblings",
        asks="Is it right beside an instance with one parameter changed?",
        tier=Tier.SECOND,
        needs=("factory", "other_calls"),
    ),
    CheckDefinition(
        name="gradcheck",
        asks="Does torch's own check agree?",
        tier=Tier.SMALL,
        runs_on=RunsOn.TIMED_CALL,
        needs=("backward", "float64", "other_shapes"),
        has_tolerance=False,
    ),
    CheckDefinition(
        name="gradgradcheck",
        asks="And in second order?",
        file="gradcheck",
        tier=Tier.SMALL,
        runs_on=RunsOn.TIMED_CALL,
        needs=("backward", "float64", "other_shapes", "second_order"),
        hint="second_order",
        has_tolerance=False,
    ),
    CheckDefinition(
        name="subnormals",
        asks="Is a tone that decays through the subnormal range handled?",
        file="levels",
        tier=Tier.OPT_IN,
        fails_under_another_chain=True,
    ),
    CheckDefinition(
        name="second_order_at_silence",
        asks="Is the second order right on zeros?",
        file="derivatives",
        tier=Tier.OPT_IN,
        needs=("backward", "second_order"),
    ),
    CheckDefinition(
        name="default_dtype",
        asks="Is it right under another default dtype?",
        file="process",
        tier=Tier.OPT_IN,
        needs=("other_calls", "torch_tensors"),
    ),
    CheckDefinition(
        name="two_threads",
        asks="Is it right when two threads call it at once?",
        file="many_calls",
        tier=Tier.OPT_IN,
        needs=("other_calls",),
    ),
    CheckDefinition(
        name="endurance",
        asks="Are memory and results steady over hundreds of calls?",
        file="many_calls",
        tier=Tier.OPT_IN,
        needs=("other_calls",),
    ),
    CheckDefinition(
        name="forward_mode",
        asks="Is the forward-mode derivative right?",
        file="derivatives",
        tier=Tier.OPT_IN,
        needs=("backward", "other_calls"),
    ),
    CheckDefinition(
        name="in_place",
        asks="Is the gradient right or refused after a change in place?",
        file="purity",
        tier=Tier.OPT_IN,
        needs=("backward", "other_calls", "torch_tensors"),
    ),
    CheckDefinition(
        name="huge_clip",
        asks="Is it right past 2^24 samples?",
        file="shapes",
        tier=Tier.OPT_IN,
        needs=("other_shapes",),
    ),
    CheckDefinition(
        name="after_timing",
        asks="Was the last timed call still right?",
        file="timed_call",
        tier=Tier.TIMED,
        runs_on=RunsOn.TIMED_CALL,
        has_tolerance=False,
        is_about_the_timed_call=True,
    ),
)
CHECKS = {check.name: check for check in _CHECKS}
# For "value" and "gradient", the check that compares that result of the timed call.
CHECK_OF_QUANTITY = {check.timed_quantity: check.name for check in _CHECKS if check.timed_quantity}


def in_tier(tier: Tier) -> list[CheckDefinition]:
    return [check for check in _CHECKS if check.tier is tier]
