"""The ways to run a transform."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Mode:
    name: str
    spellings: tuple[str, ...] = ()  # others that a suite may use
    compiles: bool = False  # into one whole graph
    autocasts: bool = False  # to torch's dtype of this name
    rounds_products: bool = False  # all of the process's, on a device that can
    is_strict: bool = False  # torch refuses kernels that do not repeat
    eps: float = 0.0  # of the precision that it computes in, where that is below the case's dtype
    smallest: float = 0.0  # the smallest number that it holds, where its range is narrower than float32's
    ceiling: float = 0.01  # the error that every passing case is shown to catch
    timeout: int = 60  # seconds for one check, unless the suite says
    no_device: str = ""  # what to say where a device lacks it
    lacks: dict[str, str] = field(default_factory=dict)  # features that checks need, each with the reason


_ONE_SHAPE = "a graph from torch.compile is built for the timed shape"
_COMPILED_LACKS = {
    "second_order": "a graph from torch.compile has no second order",
    "second_backward": "a compiled backward reuses its buffers",
    "ranks": _ONE_SHAPE,
    "other_shapes": _ONE_SHAPE,
    "strided": _ONE_SHAPE,
    "other_calls": "a graph from torch.compile is built for one way of calling",
}
_REDUCED_LACKS = {"full_precision": "products of a few digits lose quiet cells by design"}
_NEEDS_AMPERE = "torch offers TF32 on CUDA devices of compute capability 8.0 or later"

PLAIN = Mode("eager")
_MODES = (
    PLAIN,
    Mode("compile", compiles=True, timeout=300, lacks=_COMPILED_LACKS),
    # It rounds by almost 1% on its own, hence the ceiling.
    Mode("bfloat16", ("bf16", "autocast_bfloat16"), autocasts=True, eps=2.0**-7, ceiling=0.1, lacks=_REDUCED_LACKS),
    Mode(
        "float16", ("fp16", "autocast_float16"), autocasts=True, eps=2.0**-10, smallest=2.0**-24, lacks=_REDUCED_LACKS
    ),
    Mode("tf32", rounds_products=True, eps=2.0**-10, no_device=_NEEDS_AMPERE, lacks=_REDUCED_LACKS),
    Mode("deterministic", is_strict=True),
)
MODES = {mode.name: mode for mode in _MODES}


def unless_plain(name: str) -> list[str]:
    """The mode's part of an id or a title."""
    return [] if name == PLAIN.name else [name]
