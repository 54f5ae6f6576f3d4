"""What the script of `explain` needs in order to call an implementation, and only a worker can find out."""

import os
from typing import Any

import torch

from spectrobench.results.messages import Replayed
from spectrobench.suite import command
from spectrobench.suite.case import Case
from spectrobench.worker import user_imports
from spectrobench.worker.subjects import factory
from spectrobench.worker.subjects.onnx_file import model_path
from spectrobench.worker.subjects.onnx_subject import OnnxSubject
from spectrobench.worker.subjects.subject import Subject


class _Expression(str):
    """Python source, which stands in the script as it is."""


def how_to_call(case: Case, subject: Subject | None) -> Replayed:
    """Collect the values for the template of the case's kind. `subject` is None if it could not be built."""
    if case.implementation.kind.is_python:
        return _of_python_code(case)
    if case.implementation.convention.key == "command":
        return Replayed("{}", None, calling=_of_a_command(case, subject))
    model = _of_a_model(subject) if isinstance(subject, OnnxSubject) else {}
    return Replayed("{}", None, calling=model | {"path": os.path.abspath(model_path(case.implementation))})


def _of_python_code(case: Case) -> Replayed:
    calling: dict[str, Any] = {"call_keywords": _as_python(case.call_keywords)}
    try:
        function = factory.find(case.implementation.source)
    except Exception:  # the script then fails on that import too
        return Replayed("{}", None, calling=calling)
    if case.implementation.convention.arrays == "jax":
        keywords = factory.keywords_for(case, _Expression("device"), _Expression(f"jnp.{case.dtype}"))
    else:
        keywords = factory.keywords_for(case, torch.device(case.device))
    return Replayed(_as_python(keywords), factory.input_keyword(function), calling=calling)


def _as_python(value: Any) -> str:
    if isinstance(value, _Expression):
        return value
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_as_python(each)}" for key, each in value.items()) + "}"
    if isinstance(value, torch.device):
        return f"torch.device({str(value)!r})"
    return f"torch.{value.__name__}" if callable(value) else repr(value)


def _of_a_model(subject: OnnxSubject) -> dict[str, Any]:
    signature = subject.signature
    axes = signature.axes
    sizes = ["len(x)" if axis == 0 else "1" for axis in range(axes.rank)]
    for from_the_end, axis in enumerate(axes.own, -len(axes.own)):
        sizes[axis] = f"x.shape[{from_the_end}]"
    roles = {role: getattr(signature, role) for role in ("audio", "target", "lengths", "output")}
    values = {role: vars(value) | {"dtype": value.dtype.name} for role, value in roles.items() if value}
    return values | {
        "constants": {name: (array.tolist(), array.dtype.name) for name, array in signature.constants.items()},
        "shape": ", ".join(sizes),
        "one_clip": bool(subject.convention.one_clip),
        "is_complex": subject.transform.output.is_complex,
    }


def _of_a_command(case: Case, subject: Subject | None) -> dict[str, Any]:
    files = command.placeholders(case.implementation.source)
    output = (subject.transform if subject else case.transform).output
    return {
        "words": command.arguments(case, {name: f"{{{name}}}" for name in files}),
        "folder": os.path.abspath(user_imports.in_project(case.implementation.folder)),
        "files": files,
        "bands": output.width if output.is_framed else None,
        "is_complex": output.is_complex,
    }
