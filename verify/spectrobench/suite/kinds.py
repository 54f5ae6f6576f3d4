"""The kinds of implementation, with what is known about each before a worker starts.

To add a kind, write a subclass of `Subject` in a file of its own in `worker/subjects`, and add a row here.
"""

from dataclasses import dataclass, field

from spectrobench.suite.modes import FLOAT16, MODES, PLAIN


@dataclass(frozen=True)
class SubjectKind:
    name: str  # as a suite writes it: under `arrays` for Python code, and otherwise as a key in place of `factory`
    subject: str  # the class that builds and calls it, as file:Class in `worker/subjects`
    is_python: bool = True  # its source is "module:name"
    runtime: str = ""  # the optional package that runs it, by the name under which it is imported and installed
    why_not_timed: str = ""
    fuses_passes: bool = False  # it compiles forward and backward as one, which then takes less than their sum
    timeout: int = 0  # seconds for one check, where the mode's default is too short for this kind
    starts_programs: bool = False  # each call is a process of its own, to which the subject applies `timeout`
    # The features, devices and modes that no implementation of this kind has, each with the reason.
    lacks: dict[str, str] = field(default_factory=dict)
    # The keys of an implementation that mean nothing for this kind, each with the reason.
    refused_keys: dict[str, str] = field(default_factory=dict)


def _torchs_modes(*besides: str) -> dict[str, str]:
    return {name: f"{name} mode acts only on torch code" for name in MODES if name not in (PLAIN.name, *besides)}


def _not_torch(what: str) -> dict[str, str]:
    return {
        "mps": f"{what} does not run on MPS",
        "module_moves": f"{what} does not follow a module to another dtype",
        "torch_tensors": f"it is about torch's own tensors, which {what} does not take",
        "training": f"a training step is torch code, and cannot run {what}",
        "device_measures": f"torch's events do not see the work of {what}",
    }


_STRICT_MODES = [mode.name for mode in MODES.values() if mode.is_strict]
_COMPILING_MODES = [mode.name for mode in MODES.values() if mode.compiles]

_KINDS = (
    SubjectKind(name="torch", subject="torch_subject:TorchSubject"),
    SubjectKind(
        name="numpy",
        subject="numpy_subject:NumpySubject",
        lacks={
            **_not_torch("NumPy code"),
            **_torchs_modes(*_STRICT_MODES),
            "backward": "NumPy code has no gradient",
            "cuda": "NumPy code runs on the CPU",
        },
    ),
    SubjectKind(
        name="jax",
        subject="jax_subject:JaxSubject",
        runtime="jax",
        fuses_passes=True,
        timeout=300,  # each new shape is compiled
        lacks={
            **_not_torch("JAX code"),
            **_torchs_modes(*_COMPILING_MODES),
            "strided": "a JAX array has no strides",
            "visible_memory": "JAX allocates its arrays itself, where no guard can be put around them",
            "many_lengths": "JAX compiles and keeps a program for each new length",
        },
    ),
    SubjectKind(
        name="onnx",
        subject="onnx_subject:OnnxSubject",
        is_python=False,
        runtime="onnxruntime",
        lacks={
            **_not_torch("an ONNX model"),
            **_torchs_modes(FLOAT16.name),  # that mode judges a model which computes in float16
            "backward": "an ONNX model has no gradient",
            "factory": "a model has its parameters built in, so there is no sibling to build",
            "visible_memory": "ONNX Runtime allocates its tensors itself, where no guard can be put around them",
            "peak_memory": "ONNX Runtime keeps its memory between calls",
        },
        refused_keys={
            "arrays": "ONNX Runtime runs the model",
            "stream": "only a `factory` can make a stream. Write one that carries the model's state between calls",
            "sweep": "a model is not built, so it has no settings",
            "keywords": "a model is not built, and takes further inputs from `call_keywords`",
        },
    ),
    SubjectKind(
        name="command",
        subject="command_subject:CommandSubject",
        is_python=False,
        why_not_timed="a command is not timed, since that would time the start of a process",
        starts_programs=True,
        lacks={
            **_not_torch("a command"),
            **_torchs_modes(),
            "backward": "a command has no gradient",
            "cuda": "a command reads and writes files, whatever device it uses",
            "float64": "a command gets its clip in float32",
            "batches": "a command is started once for each clip",
            "strided": "a command reads its clip from a file",
            "other_calls": "a command reads its clip from a file, in a new process each time",
            "shared_process": "a command runs in a new process for each clip",
            "visible_memory": "a command has memory of its own. Check it with AddressSanitizer or valgrind",
            "factory": "a command runs in a new process for each clip",
        },
        refused_keys={
            "arrays": "a command reads and writes files",
            "stream": "a command gets each clip whole",
            "sweep": "a command is not timed, so there is no fastest setting to find",
            "select": "a command writes one output",
            "channel_axis": "a command gets one mono clip",
            "keywords": "a command takes a parameter as `$name` in its text",
            "call_keywords": "a command takes a parameter as `$name` in its text",
        },
    ),
)
# What a stream lacks, whatever its kind.
STREAMS_LACK = {
    "backward": "a stream is checked and timed forward only",
    "ranks": "a stream takes the chunks of one batch",
    "whole_results": "a stream returns its frames a few at a time, and `chunking` holds those",
    "training": "a training step needs a gradient, and a stream has none",
    **dict.fromkeys(_COMPILING_MODES, "a stream keeps state, so it must compile its own step"),
}
KINDS = {kind.name: kind for kind in _KINDS}
ARRAYS = tuple(kind.name for kind in _KINDS if kind.is_python)  # what `arrays` may say
# The keys that say what to run. An implementation has exactly one of them.
SOURCE_KEYS = ("factory", "function", *(kind.name for kind in _KINDS if not kind.is_python))
