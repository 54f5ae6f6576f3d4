"""The Python API.

Workers import this file too, with only torch and NumPy at hand. So whatever needs more is imported inside a function.
"""

import atexit
import functools
import os
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spectrobench.errors import SuiteError
from spectrobench.report import failures
from spectrobench.results import Report
from spectrobench.suite.case import Suite
from spectrobench.suite.kinds import SOURCE_KEYS
from spectrobench.suite.select import select
from spectrobench.transforms.named import CHAIN, DEFAULT_TRANSFORM, LOSS, REFERENCE

if TYPE_CHECKING:
    from spectrobench.verification.interpreter import Interpreter


class VerificationError(AssertionError):
    """A verification did not pass. This holds the message that `spectrobench verify` prints, and the whole `report`."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report


def verify(suite: str | os.PathLike[str], *, cases: Sequence[str] = (), require: Sequence[str] = ()) -> Report:
    """Verify a suite file or shipped suite. `cases` and `require` are `--case` and `--require`."""
    from spectrobench.suite.load import load

    return _verify(load(os.fspath(suite)), cases, require)


def assert_suite_passes(
    suite: str | os.PathLike[str], *, cases: Sequence[str] = (), require: Sequence[str] = ()
) -> Report:
    """Verify a suite as `verify` does, and raise `VerificationError` wherever the command would not exit 0."""
    __tracebackhide__ = True
    return _require_pass(verify(suite, cases=cases, require=require))


def assert_verified(
    factory: str | os.PathLike[str] | Callable[..., Any] | None = None,
    transform: str | Sequence[Any] | Mapping[str, Any] = DEFAULT_TRANSFORM,
    params: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    *,
    is_function: bool = False,
    declares: Mapping[str, Any] | None = None,
    require: Sequence[str] = (),
    **settings: Any,
) -> Report:
    """Verify one implementation, or raise `VerificationError`.

    `factory` is "module:name", a class or function at the top level of a module, or the path of an ONNX file. With
    `is_function`, it is called with the input itself. For a program, leave it out and give `command`. `transform` is as
    in a suite: a name, a list of stages, or a mapping with `loss` or `reference`, which may be given as `factory` is.
    `settings` are the keys of a benchmark in a suite, and those of an implementation, such as `arrays="jax"`,
    `stream=True` or `unsupported`. The latter may also stand in `declares`. Paths are relative to the current folder.
    """
    __tracebackhide__ = True
    from spectrobench.suite.document import Document
    from spectrobench.suite.load import build
    from spectrobench.suite.schema import ImplementationSection

    own_keys = {key: settings.pop(key) for key in ImplementationSection.model_fields if key in settings}
    name, implementation = _implementation(factory, is_function, {**(declares or {}), **own_keys})
    if isinstance(transform, Mapping):
        transform = {key: _importable(value) if callable(value) else value for key, value in transform.items()}
    benchmark = {
        "transform": transform,
        "implementations": {name: implementation},
        "params": list(map(dict, params)) if isinstance(params, Sequence) else dict(params or {}),
        **settings,
    }
    document = Document("assert_verified", {"benchmarks": {_benchmark_name(transform): benchmark}})
    return _require_pass(_verify(build(document, None, Path.cwd()), (), require))


def _benchmark_name(transform: str | Sequence[Any] | Mapping[str, Any]) -> str:
    if isinstance(transform, str):
        return transform
    if isinstance(transform, Mapping):
        return REFERENCE.name if REFERENCE.name in transform else LOSS.name
    return CHAIN.name


def _implementation(factory: Any, is_function: bool, keys: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the name and the entry that the implementation would have in a suite."""
    sources = [key for key in SOURCE_KEYS if key in keys]
    if len(sources) != (1 if factory is None else 0):
        raise SuiteError(
            "assert_verified: give either a factory or an ONNX file as the first argument, or `command=`. "
            "Beside `command=`, give the transform as `transform=`."
        )
    if sources:
        (key,) = sources
        source = keys[key]
    else:
        key = "function" if is_function else "factory"
        source = factory
        if isinstance(factory, os.PathLike) or str(factory).lower().endswith(".onnx"):
            key = "onnx"

    if key == "command":
        text = shlex.join(map(str, source)) if isinstance(source, list | tuple) else source
        return key, keys | {key: text}
    if key == "onnx":
        return key, keys | {key: str(source)}
    target = _importable(source)
    return target.rpartition(":")[2], keys | {key: target}


def _importable(factory: str | Callable[..., Any]) -> str:
    """Return the "module:name" by which a worker can import a factory."""
    if isinstance(factory, str):
        return factory
    module = getattr(factory, "__module__", "")
    name = getattr(factory, "__qualname__", "<instance>")
    if "<" in name or module == "__main__":  # as in "<lambda>" and "<locals>"
        raise SuiteError(
            f"{factory!r} cannot be imported by the process that checks it. "
            "Give a class or function at the top level of an importable module."
        )
    # A wrapper, such as `jax.jit` or `jax.vmap` makes, bears the name of the function inside it.
    top_level = getattr(sys.modules.get(module), "__dict__", {})
    if hasattr(factory, "__wrapped__") and top_level.get(name, factory) is not factory:
        own_name = next((each for each, value in top_level.items() if value is factory), None)
        if own_name is None:
            raise SuiteError(
                f"{factory!r} wraps {module}:{name}, and the process that checks it could import only that. "
                'Assign the wrapper to a name at the top level of a module, and give that as "module:name".'
            )
        name = own_name
    return f"{module}:{name}"


def _require_pass(report: Report) -> Report:
    __tracebackhide__ = True
    if report.exit_code:
        texts = failures.by_cause(verdict for verdict in report.cases if verdict.wrong)
        if not texts:
            texts = [objection.reason for objection in report.objections]
        raise VerificationError("\n\n".join(texts), report)
    return report


def _verify(suite: Suite, patterns: Sequence[str], require: Sequence[str]) -> Report:
    from spectrobench.project.project import Project
    from spectrobench.verification.verifier import Verifier

    patterns = _as_tuple(patterns)
    project = Project(replace(suite, patterns=patterns))
    python = _interpreter()
    try:
        with project.code(python) as sources:
            # pytest puts the folders of its test modules on the path, and may mean to test an installed copy.
            verifier = Verifier(python, replace(sources, other_roots=tuple(map(os.path.abspath, sys.path))), suite)
            verified = verifier.verify(select(suite.cases, patterns), title=None)
            project.check_provenance(verifier.ledger, verifier.sources, may_be_installed=True)
    except BaseException:
        _interpreter.cache_clear()
        python.close()
        raise
    verdicts = [each.verdict for each in verified]
    devices = [device.lower() for device in _as_tuple(require)]
    return project.report(python.environment(suite), verdicts, machine=None, required=devices)


def _as_tuple(names: Sequence[str]) -> tuple[str, ...]:
    """Accept a single string in place of a list of them."""
    return (names,) if isinstance(names, str) else tuple(names)


@functools.cache
def _interpreter() -> "Interpreter":
    """Return the fork servers. They are kept between calls, since importing torch takes longer than a small case."""
    from spectrobench.verification.interpreter import Interpreter

    python = Interpreter()
    atexit.register(python.close)
    return python
