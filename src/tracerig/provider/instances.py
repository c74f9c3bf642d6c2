"""A value that fits a JSON Schema, for structured output and for a tool that the client insists on."""

import math
from random import Random
from typing import Any

from tracerig.provider.apis.base import BadRequest, Json, member

_MOST_VALUES, _DEEPEST = 10_000, 32
# From this depth on only what the schema requires is made, so that a recursive one ends.
_FULL_DEPTH = 4
_UNSUPPORTED = ("pattern", "not", "if", "contains", "minProperties", "dependentRequired", "dependentSchemas")
_FORMATS = {
    "date-time": "2026-01-15T09:30:00Z",
    "date": "2026-01-15",
    "time": "09:30:00Z",
    "duration": "P3D",
    "email": "name@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/",
    "uuid": "6f1c0f0e-5b0a-4c57-9d3e-2a7b8c9d0e1f",
}


def instance(schema: Json, draw: Random) -> Any:
    """Raises BadRequest for a schema that is malformed, or that asks for more than is done here."""
    try:
        return _Maker(schema, draw).make(schema, 0)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise _refusal(f"it is malformed, or nothing fits it ({error!r})") from error


def _refusal(cause: str) -> BadRequest:
    return BadRequest(f"The provider cannot draw a value for this schema: {cause}. Put one in the script.")


class _Maker:
    def __init__(self, root: Json, draw: Random) -> None:
        self._root, self._draw, self._made = root, draw, 0

    def make(self, schema: Json | bool, depth: int) -> Any:
        self._made += 1
        if self._made > _MOST_VALUES or depth > _DEEPEST:
            raise _refusal(f"it needs more than {_MOST_VALUES:,} values or {_DEEPEST} levels")
        if isinstance(schema, bool):
            return self.make({} if schema else {"enum": []}, depth)
        if "const" in schema or "enum" in schema:
            return self._draw.choice(schema.get("enum", [schema.get("const")]))
        if (keyword := min(set(_UNSUPPORTED) & set(schema), default=None)) is not None:
            raise _refusal(f"it has `{keyword}`")
        if inner := self._inner(schema, depth):
            return self.make(inner, depth + 1)
        kinds = schema.get("type", "object" if "properties" in schema else "string")
        # Gemini's own dialect has types in capitals, and `nullable`.
        kinds = [kind.lower() for kind in ([kinds] if isinstance(kinds, str) else kinds)]
        if kinds == ["null"] or (depth >= _FULL_DEPTH and ("null" in kinds or schema.get("nullable"))):
            return None
        return self._of_type(next(kind for kind in kinds if kind != "null"), schema, depth)

    def _inner(self, schema: Json, depth: int) -> Json | None:
        """The schema with its reference followed, or with one of its alternatives taken."""
        keyword = next((each for each in ("$ref", "allOf", "anyOf", "oneOf") if each in schema), None)
        if keyword is None:
            return None
        given, chosen = schema[keyword], self._root
        if keyword == "$ref":
            for step in given.removeprefix("#").split("/")[1:] if given.startswith("#") else [given]:
                chosen = chosen[step.replace("~1", "/").replace("~0", "~")]
        elif keyword == "allOf" and len(given) > 1:
            raise _refusal("it has an `allOf` of several")
        else:
            null_first = depth >= _FULL_DEPTH
            chosen = min(given, key=lambda each: (each.get("type") == "null") != null_first)
        return {"title": ""} | {key: value for key, value in schema.items() if key != keyword} | chosen

    def _of_type(self, kind: str, schema: Json, depth: int) -> Any:
        if kind == "object":
            known, required = member(schema, "properties"), schema.get("required", [])
            names = dict.fromkeys([*known, *required] if depth < _FULL_DEPTH else required)
            other = member(schema, "additionalProperties")
            return {name: self.make(known.get(name, other), depth + 1) for name in names}
        if kind == "array":
            return self._array(schema, depth)
        if kind == "string":
            word = f"größe-{self._draw.randbytes(4).hex()}"
            length = _size(schema, "Length", len(word))
            return _FORMATS.get(schema.get("format", ""), (word * (length // len(word) + 1))[:length])
        if kind in ("integer", "number"):
            return self._number(schema, whole=kind == "integer")
        if kind == "boolean":
            return self._draw.random() < 0.5
        raise _refusal(f"it has the type {kind!r}")

    def _array(self, schema: Json, depth: int) -> list[Any]:
        first, unique = schema.get("prefixItems", []), schema.get("uniqueItems")
        size = _size(schema, "Items", len(first) or (0 if depth >= _FULL_DEPTH else 1 if unique else 2))
        items: list[Any] = []
        while (index := len(items)) < size:
            item = self.make(first[index] if index < len(first) else schema.get("items", {}), depth + 1)
            if not (unique and item in items):
                items.append(item)
        return items

    def _number(self, schema: Json, *, whole: bool) -> float:
        above, below = schema.get("exclusiveMinimum", -math.inf), schema.get("exclusiveMaximum", math.inf)
        low, high = max(schema.get("minimum", -math.inf), above), min(schema.get("maximum", math.inf), below)
        step = schema.get("multipleOf", 1 if whole else min(high - low, 2) / 4 or 1)
        start = math.ceil(low / step) if low > -math.inf else math.floor(min(high / step - 100, 0))
        near = [low, *(step * count for count in range(start, start + 100))]
        fitting = [each for each in near if above < each < below and each <= high]
        if whole or "multipleOf" in schema:
            fitting = [each for each in fitting if (each / step).is_integer() and not (whole and each % 1)]
        chosen: float = self._draw.choice(fitting)
        return int(chosen) if whole else chosen


def _size(schema: Json, of: str, usual: int) -> int:
    """Gemini sends these bounds as strings."""
    size = max(int(schema.get(f"min{of}", 0)), min(int(schema.get(f"max{of}", usual)), usual))
    if size > _MOST_VALUES:
        raise _refusal(f"`min{of}` is above {_MOST_VALUES:,}")
    return size
