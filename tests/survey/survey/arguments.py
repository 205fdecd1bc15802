"""Arguments made from a tool's schema, as a client that trusts the schema would make them."""

import math
import random
import re
from typing import Any

from rstr import Rstr

from testkit.encoding import Json

# Below this depth only required members are made, so that a recursive schema ends.
MAX_OPTIONAL_DEPTH = 4
MAX_DEPTH = 30
PATTERN_TRIES = 200


def offers_null(schema: object) -> bool:
    return isinstance(schema, dict) and (schema.get("default", "") is None or schema.get("nullable") is True)


class Arguments:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._strings = Rstr(random.Random(0))

    def samples(self) -> dict[str, Json]:
        """Returns the required arguments alone, every argument, and null wherever it is the default."""
        least = self._value(self._root, MAX_OPTIONAL_DEPTH)
        properties = self._root.get("properties") or {}
        nulls = {name: None for name, schema in properties.items() if offers_null(schema)}
        return {"required": least, "all": self._value(self._root, 0), "null": least | nulls}

    def _flattened(self, schema: object, depth: int) -> Json:
        """Merges in what the schema refers to, all of `allOf`, and the first branch of a union."""
        if not isinstance(schema, dict) or depth > MAX_DEPTH:
            return {}
        parts = [self._target(schema["$ref"])] if "$ref" in schema else []
        parts += schema.get("allOf") or []
        for keyword in ("anyOf", "oneOf"):
            # zod writes `not: {}` for an absent value.
            parts += [branch for branch in schema.get(keyword) or [] if branch != {"not": {}}][:1]
        merged = {
            key: value for key, value in schema.items() if key not in ("$ref", "allOf", "anyOf", "oneOf")
        }
        for part in (self._flattened(part, depth + 1) for part in parts):
            properties = (merged.get("properties") or {}) | (part.get("properties") or {})
            required = _names(merged) + _names(part)
            merged = merged | part | {"properties": properties, "required": required}
        return merged

    def _target(self, reference: str) -> object:
        target: Any = self._root
        try:
            for key in reference.split("/")[1:]:
                target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, ValueError):
            return {}
        return target

    def _value(self, source: object, depth: int) -> Any:  # noqa: ANN401 (any JSON value)
        schema = self._flattened(source, depth)
        if "const" in schema:
            return schema["const"]
        if schema.get("enum"):
            return schema["enum"][0]
        kind = schema.get("type") or (
            "object" if schema.get("properties") or source is self._root else "string"
        )
        match kind[0] if isinstance(kind, list) else kind:
            case "object":
                return self._object(schema, depth)
            case "array":
                return self._array(schema, depth)
            case "integer" | "number":
                return _number(schema)
            case "boolean":
                return True
            case "null":
                return None
        return self._string(schema)

    def _object(self, schema: Json, depth: int) -> Json:
        properties = schema.get("properties") or {}
        names = _names(schema)
        for name in properties:
            if name not in names and (
                depth < MAX_OPTIONAL_DEPTH or len(names) < schema.get("minProperties", 0)
            ):
                names.append(name)
        if not names and schema.get("minProperties"):
            names = ["a"]
        other = schema.get("additionalProperties")
        return {name: self._value(properties.get(name, other), depth + 1) for name in names}

    def _array(self, schema: Json, depth: int) -> list[object]:
        items = schema.get("prefixItems") or schema.get("items")
        if isinstance(items, list):
            return [self._value(item, depth + 1) for item in items]
        length = max(schema.get("minItems", 0), int(depth < MAX_OPTIONAL_DEPTH))
        return [self._value(items, depth + 1) for _ in range(length)]

    def _string(self, schema: Json) -> str:
        shortest, longest = schema.get("minLength", 0), schema.get("maxLength", math.inf)
        text = "a" * min(max(shortest, 1), longest)
        pattern = schema.get("pattern", "")
        try:
            for _ in range(PATTERN_TRIES):
                if shortest <= len(text) <= longest and text.isprintable() and re.search(pattern, text):
                    break
                text = self._strings.xeger(pattern)
        except re.error:
            # Python cannot read the pattern, so the gateway alone judges the text.
            pass
        return text


def _names(schema: Json) -> list[str]:
    required = schema.get("required")
    return list(required) if isinstance(required, list) else []


def _number(schema: Json) -> float:
    """Returns 1, or the nearest number to it that is within the schema's limits."""
    above, below = (schema.get(key) for key in ("exclusiveMinimum", "exclusiveMaximum"))
    lowest = schema.get("minimum", -math.inf) + (above is True)
    highest = schema.get("maximum", math.inf) - (below is True)
    if type(above) in (int, float):
        lowest = above + 1
    if type(below) in (int, float):
        highest = below - 1
    if lowest > highest:
        return float((lowest + highest) / 2)
    return min(max(schema.get("multipleOf", 1), lowest), highest)
