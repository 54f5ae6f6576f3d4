"""A benchmark's `transform`, when it is a name."""

import re
from dataclasses import replace
from typing import Any

from spectrobench.stages import Log
from spectrobench.suite import keys
from spectrobench.suite.schema import BenchmarkSection
from spectrobench.suite.section import UnknownKey, read
from spectrobench.suite.values import BadValue, Location
from spectrobench.transforms.named import NAMED, Definition
from spectrobench.transforms.training import Network


class NamedTransform:
    recipe = None

    def __init__(self, section: BenchmarkSection) -> None:
        definition = NAMED[section.transform]
        if section.layers:
            definition = replace(definition, network=Network(tuple(section.layers)))
        if (given := section.log) and (usual := definition.log):
            unsaid = 0.0 if given.floor else usual.offset
            log = Log(unsaid if given.offset is None else given.offset, given.floor, given.base)
            definition = replace(definition, added=tuple(log if each is usual else each for each in definition.added))
        assert definition.params
        self.definition, self._params = definition, definition.params
        self.usual_n_fft = getattr(self._params, "n_fft", None)

    def axes(self, data: Any, location: Location) -> dict[str, list[Any]]:
        """Of one mapping under `params`."""
        try:
            section = read(keys.of_params(self._params).model_validate, data, location)
        except UnknownKey as error:
            raise self._key_of_a_longer_transform(error.location) or error from None
        return {key: [value] for key, value in self.definition.defaults.items()} | section.given

    def rate(self, keywords: dict[str, Any], otherwise: int) -> int:
        params = self._params.of(keywords)
        return otherwise if any(params.problems()) else params.transform().sample_rate or otherwise

    def define(self, keywords: dict[str, Any], rate: int, location: Location) -> Definition:
        params = self._params.of(keywords)
        for key, problem in (*params.conflicts(keywords), *params.problems()):
            raise BadValue((*location, key), problem)
        for stage in params.transform().every_stage:
            for key, problem in stage.problems():
                in_its_words = re.sub(r"\w+", lambda word: params.renames.get(word[0], word[0]), problem)
                raise BadValue((*location, params.renames.get(key, key)), in_its_words)
        return self.definition

    def _key_of_a_longer_transform(self, location: Location) -> BadValue | None:
        key = str(location[-1])
        for name, other in NAMED.items():
            is_longer = other.params and issubclass(other.params, self._params) and not hasattr(self._params, key)
            if is_longer and key in keys.of_params(other.params).model_fields:
                return BadValue(location, f"a {self.definition.name} takes no such key. Remove it, or use {name}.")
        return None
