"""The JSON Schema of a problem file, for editors."""

import json
import re
from typing import Any

from attncalc.reading import keys
from attncalc.reading.keys import Key, Keys


def _ref(name: str) -> dict[str, Any]:
    return {"$ref": f"#/$defs/{name}"}


def _value(key: Key) -> dict[str, Any]:
    if key.kind == "choice":
        return {"description": key.summary, "enum": list(key.choices)}
    return {"description": key.summary, **_ref(key.kind)}


def _any_spelling(name: str, key: Key) -> str:
    def loose(spelling: str) -> str:
        letters = (f"[{c}{c.upper()}]" if c.isalpha() else re.escape(c) for c in spelling)
        return "".join(letters).replace("_", "[-_ ]?")

    return f"^({'|'.join(map(loose, (name, *key.spellings.split())))})$"


def _mapping(table: Keys, *required: str) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {name: _value(key) for name, key in table.items()},
        "patternProperties": {_any_spelling(name, key): _value(key) for name, key in table.items()},
        "additionalProperties": False,
        **({"required": list(required)} if required else {}),
    }


def _count_or_list(table: Keys) -> dict[str, Any]:
    return {"anyOf": [_ref("count"), {"type": "array", "items": _mapping(table)}]}


def schema_text() -> str:
    cell = {"type": ["number", "string", "boolean", "null"]}
    by_token = {"type": "object", "additionalProperties": _ref("cells")}
    definitions = {
        "text": {"type": ["string", "number"]},
        "flag": {"type": "boolean"},
        "integer": {"type": "integer"},
        "count": {"type": "integer", "minimum": 1},
        "number": {"type": ["number", "string"]},
        "labels": {"type": ["string", "array"]},
        "cells": {"anyOf": [cell, {"type": "array", "items": _ref("cells")}]},
        "matrix": {"anyOf": [_ref("cells"), _mapping(keys.FILE_KEYS, "file"), by_token]},
        "positions": {
            "anyOf": [{"enum": list(keys.PROBLEM_KEYS["positions"].choices)}, _ref("matrix")]
        },
        "heads": _count_or_list(keys.HEAD_KEYS),
        "layers": _count_or_list(keys.LAYER_KEYS),
        "init": _mapping(keys.INIT_KEYS, "seed", "like", "d_out"),
        "dropout": _mapping(keys.DROPOUT_KEYS, "p"),
        "window": _mapping(keys.WINDOW_KEYS),
        "changes": _mapping(keys.CHANGEABLE_KEYS),
        "compare": {"anyOf": [_ref("changes"), {"type": "array", "items": _ref("changes")}]},
        "answers": {"type": ["object", "null"], "additionalProperties": _ref("matrix")},
    }
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "attncalc problem file",
        **_mapping(keys.PROBLEM_KEYS),
        "$defs": definitions,
    }
    return json.dumps(schema, indent=1) + "\n"
