"""MCP's JSON Schemas (draft 2020-12 by default) as draft 7 with no anchors, which is all that rpi takes."""

from typing import Any
from urllib.parse import unquote

_MAPS = ("properties", "patternProperties", "dependencies", "dependentSchemas")
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems", "items")
_SINGLES = (
    *("items", "additionalItems", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"),
    *("unevaluatedProperties", "unevaluatedItems", "contentSchema"),
)
# References are written out, so what they pointed with is no longer needed.
_DROPPED = ("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$defs", "definitions", "$vocabulary", "$ref")
_NOTES = frozenset({"title", "description", "default", "examples", "deprecated", "$comment"})
_MAX_NODES = 4000
_MAX_DEPTH = 60


class _Unfit(Exception): ...


def adapt(schema: dict[str, Any]) -> dict[str, Any]:
    """A schema that cannot be adapted, such as a recursive one, comes back as it is, for rpi to refuse."""
    try:
        adapted = _Adapter(schema).convert(schema, 0)
    except (_Unfit, RecursionError):
        return schema
    return {"type": "object", "properties": {}} | adapted if isinstance(adapted, dict) else schema


class _Adapter:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._nodes = 0

    def convert(self, schema: Any, depth: int) -> Any:
        if not isinstance(schema, dict):
            return schema
        self._nodes += 1
        if depth > _MAX_DEPTH or self._nodes > _MAX_NODES or "$dynamicRef" in schema or "$recursiveRef" in schema:
            raise _Unfit
        result = {key: self._member(key, value, depth + 1) for key, value in schema.items() if key not in _DROPPED}
        _to_draft_7(result)
        if "$ref" not in schema:
            return result
        target = self.convert(self._target(schema["$ref"]), depth + 1)
        if isinstance(target, dict) and result.keys() <= _NOTES:
            return target | result
        return result | {"allOf": [target, *result.get("allOf", ())]}

    def _member(self, key: str, value: Any, depth: int) -> Any:
        if key in _MAPS and isinstance(value, dict):
            return {name: self.convert(each, depth) for name, each in value.items()}
        if key in _LISTS and isinstance(value, list):
            return [self.convert(each, depth) for each in value]
        return self.convert(value, depth) if key in _SINGLES else value

    def _target(self, reference: object) -> Any:
        base, _, fragment = str(reference).partition("#")
        found: Any = self._root
        if base and base != self._root.get("$id"):
            found = _search(self._root, "$id", base)
        if fragment and not fragment.startswith("/"):
            return _search(found, "$anchor", fragment)
        try:
            for step in unquote(fragment).split("/")[1:]:
                found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            raise _Unfit from None
        return found


def _search(root: Any, key: str, wanted: str) -> Any:
    waiting = [root]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict) and value.get(key) == wanted:
            return value
        waiting += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    raise _Unfit


def _to_draft_7(schema: dict[str, Any]) -> None:
    if "prefixItems" in schema:
        if "items" in schema:
            schema["additionalItems"] = schema["items"]
        schema["items"] = schema.pop("prefixItems")
    for key in ("dependentRequired", "dependentSchemas"):
        if isinstance(schema.get(key), dict):
            schema["allOf"] = [*schema.get("allOf", ()), {"dependencies": schema.pop(key)}]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):  # Draft 4's form.
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
