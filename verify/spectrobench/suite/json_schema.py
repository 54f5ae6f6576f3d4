"""The JSON Schema of a suite, which editors use to complete and check its keys."""

import json
from typing import Any

from spectrobench.suite import schema, transform
from spectrobench.suite.fields import Section
from spectrobench.suite.values import VARIABLE
from spectrobench.transforms.named import LOSS, NAMED
from spectrobench.transforms.params import KeyPath

Json = dict[str, Any]

_VARIABLE = {"type": "string", "pattern": f"^{VARIABLE}$"}
_NULL = {"type": "null"}


def json_schema() -> str:
    """Return pydantic's schema, completed for `transform` and `params`, which the suite's sections leave open."""
    whole = {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema.SuiteSection.model_json_schema()}
    definitions = whole["$defs"]
    benchmark = definitions["BenchmarkSection"]
    benchmark["properties"]["transform"] = _transform(definitions)
    benchmark["allOf"] = [_params_of(name, definitions) for name in NAMED]
    return json.dumps(whole, indent=1) + "\n"


def _define(section: type[Section], definitions: Json) -> Json:
    """Add the section to the definitions, and return a reference to it."""
    own = section.model_json_schema()
    definitions.update(own.pop("$defs", {}))
    definitions[section.__name__] = own
    return {"$ref": f"#/$defs/{section.__name__}"}


def _transform(definitions: Json) -> Json:
    stages = {word: {"anyOf": [_define(transform.section_of(word), definitions), _NULL]} for word in transform.WORDS}
    term = _define(schema.TermSection, definitions)
    loss = _define(schema.LossSection, definitions)
    reference = _define(schema.ReferenceSection, definitions)
    for name in (*stages, "TermSection"):  # any of their keys may be a `$name`
        properties = definitions[name]["properties"]
        properties.update({key: {"anyOf": [kind, _VARIABLE]} for key, kind in properties.items()})

    bare_stage = {"enum": list(stages)}
    stage_with_keys = {"type": "object", "properties": stages, "additionalProperties": False, "maxProperties": 1}
    chain = {"type": "array", "items": {"anyOf": [bare_stage, stage_with_keys]}, "maxItems": transform.MAX_STAGES}
    named = {"enum": list(NAMED)}
    definitions["TermSection"]["properties"]["of"] = {"anyOf": [named, chain]}
    definitions["LossSection"]["properties"][LOSS.name] = {"type": "array", "items": term, "maxItems": schema.MAX_TERMS}
    return {"anyOf": [named, chain, loss, reference]}


def _params_of(name: str, definitions: Json) -> Json:
    """Return the rule for `params` that applies if a benchmark names this transform."""
    params = NAMED[name].params
    assert params
    section = schema.params_section(params)
    mapping = _define(section, definitions)
    _add_library_names(definitions[section.__name__]["properties"], params.library_names)
    allowed = {"anyOf": [mapping, {"type": "array", "items": mapping}, _NULL]}
    return {"if": {"properties": {"transform": {"const": name}}}, "then": {"properties": {"params": allowed}}}


def _add_library_names(properties: Json, library_names: dict[KeyPath, str]) -> None:
    for (name, *inner), key in library_names.items():
        if inner:
            mapping = {"type": ["object", "null"], "properties": {}, "additionalProperties": False}
            properties.setdefault(name, mapping)["properties"][inner[0]] = properties[key]
        else:
            properties.setdefault(name, properties[key])
