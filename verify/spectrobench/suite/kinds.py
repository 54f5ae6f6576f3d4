"""The kinds of implementation, with what is known about each before a worker starts.

To add a kind, write a subclass of `Subject` in a file of its own in `worker/subjects`, and add a row here.
"""

from dataclasses import dataclass, field

from spectrobench.suite.modes import MODES


@dataclass(frozen=True)
class SubjectKind:
    name: str  # as a suite writes it under `arrays`
    subject: str  # the class that builds and calls it, as file:Class in `worker/subjects`
    # The features, devices and modes that no implementation of this kind has, each with the reason.
    lacks: dict[str, str] = field(default_factory=dict)


_NUMPY_LACKS = {
    "backward": "NumPy code has no gradient",
    "cuda": "NumPy code runs on the CPU",
    "mps": "NumPy code runs on the CPU",
    "module_moves": "NumPy code does not follow a module to another dtype",
    **{mode.name: f"{mode.name} mode acts only on torch code" for mode in MODES.values() if mode.compiles or mode.eps},
}

_KINDS = (
    SubjectKind(name="torch", subject="torch_subject:TorchSubject"),
    SubjectKind(name="numpy", subject="numpy_subject:NumpySubject", lacks=_NUMPY_LACKS),
)
KINDS = {kind.name: kind for kind in _KINDS}
