"""The content of `suite.schema.json`, for editors. `make schema` writes it."""

import json
from typing import Any

from spectrobench.suite import chain, keys
from spectrobench.suite.loss import MAX_TERMS, LossSection, TermSection
from spectrobench.suite.reference import ReferenceSection
from spectrobench.suite.schema import SuiteSection
from spectrobench.suite.section import Section
from spectrobench.suite.values import VARIABLE
from spectrobench.transforms.named import LOSS, NAMED

_A_VARIABLE = {"type": "string", "pattern": f"^{VARIABLE}$"}


def json_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **SuiteSection.model_json_schema()}
    definitions = schema["$defs"]

    def define(section: type[Section]) -> dict[str, str]:
        own = section.model_json_schema()
        definitions.update(own.pop("$defs", {}) | {section.__name__: own})
        return {"$ref": f"#/$defs/{section.__name__}"}

    stages = {word: {"anyOf": [define(chain.section_of(word)), {"type": "null"}]} for word in chain.WORDS}
    term, loss = define(TermSection), define(LossSection)
    for name in (*stages, "TermSection"):
        properties = definitions[name]["properties"]
        properties.update({key: {"anyOf": [kind, _A_VARIABLE]} for key, kind in properties.items()})
    with_keys = {"type": "object", "properties": stages, "additionalProperties": False, "maxProperties": 1}
    written = {"type": "array", "items": {"anyOf": [{"enum": list(stages)}, with_keys]}, "maxItems": chain.MAX_STAGES}
    benchmark = definitions["BenchmarkSection"]
    named_or_written = [{"enum": list(NAMED)}, written]
    definitions["TermSection"]["properties"]["of"] = {"anyOf": named_or_written}
    definitions["LossSection"]["properties"][LOSS.name] = {"type": "array", "items": term, "maxItems": MAX_TERMS}
    benchmark["properties"]["transform"] = {"anyOf": [*named_or_written, loss, define(ReferenceSection)]}
    benchmark["allOf"] = [_params_of(name, define(keys.of_params(each.params))) for name, each in NAMED.items()]
    return json.dumps(schema, indent=1) + "\n"


def _params_of(name: str, mapping: dict[str, str]) -> dict[str, Any]:
    params = {"anyOf": [mapping, {"type": "array", "items": mapping}, {"type": "null"}]}
    return {"if": {"properties": {"transform": {"const": name}}}, "then": {"properties": {"params": params}}}
