"""JSON → the dataclasses that describe a model, with every value of its field's type."""

from __future__ import annotations

import functools
import json
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, get_args, get_origin, get_type_hints

from edge.errors import require
from edge.modelfile.limits import MAX_JSON_BYTES

_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
_hints = functools.cache(get_type_hints)


def parse(text: str | bytes) -> Any:
    require(len(text) <= MAX_JSON_BYTES, f"its JSON may take {MAX_JSON_BYTES >> 20} MiB at most")
    return json.loads(text)


def typed(kind: Any, value: Any, name: str) -> Any:
    """`value` as `kind`, which is a dataclass, a tuple or a plain type."""
    if is_dataclass(kind):
        require(isinstance(value, dict), f"{name} must be an object")
        known = {field.name: field for field in fields(kind)}
        for key in value:
            require(key in known, f"{name} has the unknown field {key[:40]!a}")
        for key, field in known.items():
            require(key in value or field.default is not MISSING, f"{name} has no {key}")
        made: Any = kind
        return made(**{key: typed(_hints(made)[key], value[key], key) for key in value})
    if get_origin(kind) is tuple:
        require(isinstance(value, list), f"{name} must be a list")
        kinds = get_args(kind)
        kinds = kinds[:1] * len(value) if kinds[-1] is ... else kinds
        require(len(value) == len(kinds), f"{name} must have {len(kinds)} values")
        return tuple(typed(*pair, name) for pair in zip(kinds, value, strict=True))
    fits = type(value) is kind or (kind is float and type(value) is int)
    require(fits, f"{name} must be {_NAMES.get(kind, 'a member of its own')}")
    return value
