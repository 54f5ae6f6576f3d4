"""A benchmark's `transform`, when it names the user's own code under `reference`."""

from dataclasses import replace
from typing import Any

from pydantic import Field

from spectrobench.suite import fields
from spectrobench.suite.chain import FreeParams
from spectrobench.suite.section import Section, read
from spectrobench.suite.values import Location
from spectrobench.transforms.named import REFERENCE, Definition
from spectrobench.transforms.reference import Reference


class ReferenceSection(Section):
    reference: fields.Factory = Field(description="Builds slow, plain torch code that stands in for the oracle.")
    takes_target: bool = Field(default=False, description="It is a loss, called as f(prediction, target).")


class WrittenReference(FreeParams):
    recipe = None  # the reference is not timed, so renaming it cuts no history

    def __init__(self, given: dict[str, Any]) -> None:
        self._given = read(ReferenceSection.model_validate, given, ("transform",))
        self.definition = replace(REFERENCE, default=(REFERENCE.name, self._given.reference))

    def rate(self, keywords: dict[str, Any], otherwise: int) -> int:
        return _count(keywords.get("sample_rate")) or otherwise

    def define(self, keywords: dict[str, Any], rate: int, location: Location) -> Definition:
        reference = Reference(self._given.reference, self._given.takes_target, _count(keywords.get("n_fft")))
        return replace(self.definition, written=reference)


def _count(value: Any) -> int:
    return value if isinstance(value, int) and value > 0 else 0
