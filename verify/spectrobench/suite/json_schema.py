"""The content of `suite.schema.json`, for editors. `make schema` writes it."""

import json
from typing import Any

from spectrobench.suite import keys, transform
from spectrobench.suite.schema import SuiteSection
from spectrobench.suite.section import Section
from spectrobench.suite.transform import MAX_TERMS, LossSection, ReferenceSection, TermSection
from spectrobench.suite.values import VARIABLE
from spectrobench.transforms.named import LOSS, NAMED
from spectrobench.transforms.params import KeyPath

_A_VARIABLE = {"type": "string", "pattern": f"^{VARIABLE}$"}


def json_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **SuiteSection.model_json_schema()}
    definitions = schema["$defs"]

    def define(section: type[Section]) -> dict[str, str]:
        own = section.model_json_schema()
        definitions.update(own.pop("$defs", {}) | {section.__name__: own})
        return {"$ref": f"#/$defs/{section.__name__}"}

    stages = {word: {"anyOf": [define(transform.section_of(word)), {"type": "null"}]} for word in transform.WORDS}
    term, loss = define(TermSection), define(LossSection)
    for name in (*stages, "TermSection"):
        properties = definitions[name]["properties"]
        properties.update({key: {"anyOf": [kind, _A_VARIABLE]} for key, kind in properties.items()})
    with_keys = {"type": "object", "properties": stages, "additionalProperties": False, "maxProperties": 1}
    written = {
        "type": "array",
        "items": {"anyOf": [{"enum": list(stages)}, with_keys]},
        "maxItems": transform.MAX_STAGES,
    }
    benchmark = definitions["BenchmarkSection"]
    named_or_written = [{"enum": list(NAMED)}, written]
    definitions["TermSection"]["properties"]["of"] = {"anyOf": named_or_written}
    definitions["LossSection"]["properties"][LOSS.name] = {"type": "array", "items": term, "maxItems": MAX_TERMS}
    benchmark["properties"]["transform"] = {"anyOf": [*named_or_written, loss, define(ReferenceSection)]}
    benchmark["allOf"] = []
    for name, definition in NAMED.items():
        assert definition.params
        section = keys.of_params(definition.params)
        benchmark["allOf"].append(_params_of(name, define(section)))
        _add_library_names(definitions[section.__name__]["properties"], definition.params.library_names)
    return json.dumps(schema, indent=1) + "\n"


def _add_library_names(properties: dict[str, Any], library_names: dict[KeyPath, str]) -> None:
    for (name, *inner), key in library_names.items():
        if inner:
            mapping = {"type": ["object", "null"], "properties": {}, "additionalProperties": False}
            properties.setdefault(name, mapping)["properties"][inner[0]] = properties[key]
        else:
            properties.setdefault(name, properties[key])


def _params_of(name: str, mapping: dict[str, str]) -> dict[str, Any]:
    params = {"anyOf": [mapping, {"type": "array", "items": mapping}, {"type": "null"}]}
    return {"if": {"properties": {"transform": {"const": name}}}, "then": {"properties": {"params": params}}}
