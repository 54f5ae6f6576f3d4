"""Importing a user's factory and calling it, or binding their function's keywords."""

import functools
import importlib
import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any, get_args

import torch

from spectrobench.errors import FactoryNotFound
from spectrobench.stages import TorchWindow
from spectrobench.suite.case import Case
from spectrobench.transforms.loss import Loss


def find(factory: str) -> Callable[..., Any]:
    """Import what `module:name` refers to."""
    module_name, _, name = factory.partition(":")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise FactoryNotFound(f"{error}. Install it, or put it beside the suite file") from None
    try:
        return functools.reduce(getattr, name.split("."), module)  # type: ignore[return-value]
    except AttributeError:
        raise FactoryNotFound(f"module {module_name} has no {name}") from None


def build(case: Case, device: Any, dtype: Any = None) -> Callable[..., Any]:
    """Return the callable that takes the input: what the factory makes, or the function with its keywords bound.

    `device` and `dtype` are in the terms of the implementation's runtime. The default is torch's dtype.
    """
    found = find(case.implementation.source)
    keywords = keywords_for(case, device, dtype)
    if case.implementation.convention.is_function:
        name = input_keyword(found)
        if name:
            return lambda x, *lengths, **at_call: found(*lengths, **{name: x}, **keywords | at_call)
        return functools.partial(found, **keywords)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "At least one mel filterbank")  # said once, when the suite loads
        built = found(**keywords)
    if not callable(built):
        advice = ". A stream takes each chunk through `__call__`, so wrap it in a class that has one"
        problem = f"{case.implementation.source} returned {type(built).__name__}, not a callable"
        raise TypeError(problem + advice if case.implementation.convention.stream else problem)
    return built.to(device) if isinstance(built, torch.nn.Module) else built


def input_keyword(function: Callable[..., Any]) -> str | None:
    """Return the name of the function's first parameter if that is keyword-only, as it is in librosa."""
    first = next(iter(parameters_of(function).values()), None)
    return first.name if first and first.kind is first.KEYWORD_ONLY else None


def keywords_for(case: Case, device: Any, dtype: Any = None) -> dict[str, Any]:
    """Return the suite's keywords. A factory also gets those of spectrobench's that its signature names."""
    keywords = _with_torchs_windows(case.arguments)
    if case.implementation.convention.is_function:
        return keywords
    stages = tuple(case.transform.every_stage)
    added = case.definition.added
    dtype = getattr(torch, case.dtype) if dtype is None else dtype
    available: dict[str, Any] = {"device": device, "dtype": dtype, "spectrobench_stages": stages}
    if case.implementation.takes_log:
        available |= {f"{stage.word()}_{key}": value for stage in added for key, value in stage.keys.items()}
    else:
        available["spectrobench_stages"] = stages[: len(stages) - len(added)]
    if isinstance(case.transform, Loss):
        available["spectrobench_terms"] = [
            (t.distance, t.weight, t.of.stages) for t in case.transform.terms if t.weight
        ]
    named = parameters_of(find(case.implementation.source))
    return {name: value for name, value in available.items() if name in named} | keywords


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # compiled code has none
        return {}


def _with_torchs_windows(given: dict[str, Any]) -> dict[str, Any]:
    """Replace the name under each `window_fn`, at any depth, with torch's function of that name."""
    keywords = {key: _with_torchs_windows(each) if isinstance(each, dict) else each for key, each in given.items()}
    window = keywords.get("window_fn")
    if window in get_args(TorchWindow):
        keywords["window_fn"] = torch.ones if window == "rectangular" else getattr(torch, f"{window}_window")
    options = keywords.get("wkwargs")
    if options:  # torch takes a window's options only together with those before them
        before = {"periodic": True} | ({"alpha": 0.54} if window == "hamming" and "beta" in options else {})
        keywords["wkwargs"] = before | options
    return keywords
