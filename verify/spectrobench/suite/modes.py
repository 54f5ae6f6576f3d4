"""The table of modes: the ways in which torch can run an implementation."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Mode:
    name: str
    spellings: tuple[str, ...] = ()  # other names that a suite may use for it
    compiles: bool = False  # the call is compiled into one whole graph
    autocasts: bool = False  # the call runs under autocast to torch's dtype of this name
    rounds_products: bool = False  # every matrix product in the process is rounded, on a device that can do so
    is_strict: bool = False  # torch refuses kernels that are not deterministic
    eps: float = 0.0  # the machine epsilon of the precision that it computes in, where that is below the case's dtype
    smallest: float = 0.0  # the smallest number that it can hold, where its range is narrower than float32's
    ceiling: float = 0.01  # every passing case is shown to catch a relative error of this size
    timeout: int = 60  # seconds for one check, unless the suite sets another limit
    no_device: str = ""  # what to say where a device does not offer the mode
    lacks: dict[str, str] = field(default_factory=dict)  # the features that it takes away, each with the reason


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

PLAIN = Mode(name="eager")
FLOAT16 = Mode(
    name="float16",
    spellings=("fp16", "autocast_float16"),
    autocasts=True,
    eps=2.0**-10,
    smallest=2.0**-24,
    lacks=_REDUCED_LACKS,
)
_MODES = (
    PLAIN,
    Mode(name="compile", compiles=True, timeout=300, lacks=_COMPILED_LACKS),
    Mode(
        name="bfloat16",
        spellings=("bf16", "autocast_bfloat16"),
        autocasts=True,
        eps=2.0**-7,
        ceiling=0.1,  # its own rounding is almost 1%
        lacks=_REDUCED_LACKS,
    ),
    FLOAT16,
    Mode(
        name="tf32",
        rounds_products=True,
        eps=2.0**-10,
        no_device="torch offers TF32 on CUDA devices of compute capability 8.0 or later",
        lacks=_REDUCED_LACKS,
    ),
    Mode(name="deterministic", is_strict=True),
)
MODES = {mode.name: mode for mode in _MODES}


def unless_plain(name: str) -> list[str]:
    """Return what the mode adds to an id or a title: its name, or nothing for the default mode."""
    return [] if name == PLAIN.name else [name]
