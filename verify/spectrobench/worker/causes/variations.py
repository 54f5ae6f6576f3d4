"""Variations of a case: with less around the implementation, or with other declarations."""

from dataclasses import replace
from typing import Any

from spectrobench.suite.case import Case


def without_network(case: Case) -> Case:
    return replace(case, definition=replace(case.definition, network=None))


def own_part(case: Case) -> Case:
    """Leave out the stages and the network that spectrobench puts after the implementation."""
    added = case.definition.added if case.implementation.takes_log else ()
    return replace(case, definition=replace(case.definition, added=added, network=None))


def called_with(case: Case, **keys: Any) -> Case:
    """Change how the implementation is called, such as its `layout`."""
    return declaring(case, convention=replace(case.implementation.convention, **keys))


def in_the_other_layout(case: Case) -> Case:
    is_usual = case.implementation.convention.layout == "bands_frames"
    return called_with(case, layout="frames_bands" if is_usual else "bands_frames")


def as_stream(case: Case, chunk: int) -> Case:
    return replace(called_with(case, stream=True), chunk=chunk)


def as_offline(case: Case) -> Case:
    return replace(called_with(case, stream=False), chunk=0)


def without_backward(case: Case) -> Case:
    return declaring(case, unsupported=(*case.implementation.unsupported, "backward"))


def declaring(case: Case, **keys: Any) -> Case:
    """Change keys of the implementation, such as its `peak_over`."""
    return replace(case, implementation=replace(case.implementation, **keys))
