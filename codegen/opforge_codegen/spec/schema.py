"""A JSON Schema of the spec format, from the tables that the loader reads."""

import json
from collections.abc import Iterable
from typing import Any

from opforge_codegen.ir import dtypes
from opforge_codegen.ir.model import FORMAT, Kind, Promotion
from opforge_codegen.ir.operators import SYMBOLS
from opforge_codegen.spec import keys

Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_BOOL: Schema = {"type": "boolean"}
_NUMBER: Schema = {"type": ["number", "string"]}  # YAML 1.1 reads 1e-6 as a string
_EXPRESSION: Schema = {"type": ["string", "number", "boolean"]}


def _enum(choices: Iterable[str]) -> Schema:
    return {"enum": [str(choice) for choice in choices]}


def _either(*options: Schema) -> Schema:
    return {"anyOf": list(options)}


def _one_or_list(item: Schema) -> Schema:
    return _either(item, {"type": "array", "items": item})


def _mapping(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def _record(properties: dict[str, Schema], **more: object) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False, **more}


def _entry() -> Schema:
    result_rule = _enum([*keys.RESULT_RULES, *dtypes.BY_NAME])
    real_dtypes = [dtype.name for dtype in dtypes.ALL if dtype.category != "complex"]
    variants = _either(_EXPRESSION, _record(dict.fromkeys(keys.VARIANTS, _EXPRESSION)))
    type_names = "|".join(keys.PARAMETER_TYPES)
    calls = _one_or_list({"type": "object"})
    types: dict[str, Schema] = {
        **dict.fromkeys(keys.EXPRESSION_KEYS, variants),
        **dict.fromkeys(("doc", "function", "reference", "special_values", "prepare"), _TEXT),
        "envelope": _TEXT,
        **dict.fromkeys(("complex", "out", "inplace"), _BOOL),
        **dict.fromkeys(("method", "property"), _either(_BOOL, _TEXT)),
        "signature": {**_TEXT, "pattern": "->"},
        "requires": _one_or_list(_EXPRESSION),
        "quick": _record(dict.fromkeys(keys.STAGE_KEYS, variants), required=["combine"]),
        "aliases": _record({"names": _one_or_list(_TEXT), "params": _mapping(_TEXT)}),
        "op_by_op": _enum(["complex"]),
        "kind": _enum(Kind),
        "args": _one_or_list(_either(_TEXT, _mapping(_enum(keys.ARGUMENT_TYPES)))),
        "params": _mapping({**_TEXT, "pattern": rf"^({type_names}) *(\(.*\))? *(=.*)?$"}),
        **dict.fromkeys(("order", "namespace", "saves_copies", "comes_with"), _one_or_list(_TEXT)),
        "dtypes": _one_or_list(_enum([*dtypes.GROUPS, *real_dtypes])),
        "promote": _enum(Promotion),
        "result": result_rule,
        "results": _one_or_list(_either(_TEXT, _mapping(result_rule))),
        "backward": _either(_enum(keys.BACKWARD_WORDS), _mapping(_EXPRESSION)),
        "operator": _enum(SYMBOLS),
        "ulp": _either(_NUMBER, _record(dict.fromkeys(keys.ULP_BOUNDS, _NUMBER))),
        "domain": _mapping({"type": "array", "items": _NUMBER, "minItems": 2, "maxItems": 2}),
        "examples": calls,
        "cases": calls,
    }
    properties = {name: {"description": k.meaning, **types[name]} for name, k in keys.ENTRY.items()}
    return _record(properties, allOf=[_rules_of(kind) for kind in Kind])


def _rules_of(kind: Kind) -> Schema:
    named: Schema = {"properties": {"kind": {"const": kind.value}}}
    has_signature: Schema = {"required": ["signature"]}
    # Without a `kind`, a signature decides.
    implied = {Kind.ELEMENTWISE: {"not": has_signature}, Kind.FUSED: has_signature}
    return {
        "if": named | _either({"required": ["kind"]}, implied.get(kind, {"not": {}})),
        "then": {
            "required": [name for name, k in keys.ENTRY.items() if k.required and kind in k.kinds],
            "properties": {name: False for name, k in keys.ENTRY.items() if kind not in k.kinds},
        },
    }


def schema_text() -> str:
    types: dict[str, Schema] = {
        "format": {"const": FORMAT},
        "pack": {**_TEXT, "pattern": "^[A-Za-z][A-Za-z0-9_]*$"},
        "include": _one_or_list(_TEXT),
        "helpers": _mapping(_EXPRESSION),
        "ops": _mapping(_entry()),
    }
    properties = {
        name: {"description": text, **types[name]} for name, text in keys.TOP_LEVEL.items()
    }
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "opforge spec",
        # Nothing is required here, since an included file may have any of the keys alone.
        **_record(properties, patternProperties={"^x-": {}}),
    }
    return json.dumps(schema, indent=2) + "\n"
