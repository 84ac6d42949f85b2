"""MCP's JSON Schemas (draft 2020-12 by default) in the form that both rpi and providers take.

rpi takes only draft 7 with no anchors. Providers want a plain object at the top, with its parameters in `properties`.
"""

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
_NOT_AT_THE_TOP = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "enum", "const", "dependencies", "$ref")
_MAX_NODES = 4000
_MAX_DEPTH = 60


class _Unfit(Exception): ...


def adapt(schema: dict[str, Any]) -> dict[str, Any]:
    """A schema that cannot be adapted, such as a recursive one, keeps its form, and so is not given to a provider."""
    try:
        flat = _flatten(_Adapter(schema).convert(schema, 0))
    except (_Unfit, RecursionError):
        return schema | {"type": "object"}
    return flat | {"type": "object"}


def is_plain(schema: dict[str, Any]) -> bool:
    return isinstance(schema.get("properties"), dict) and schema.keys().isdisjoint(_NOT_AT_THE_TOP)


def _flatten(schema: Any) -> dict[str, Any]:
    """One object with the parameters of every branch. It is looser than the original, which the server still checks."""
    if not isinstance(schema, dict):
        return {"properties": {}}
    flat = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
    own = _of_type(dict, flat.pop("properties", None))
    properties: dict[str, Any] = {name: {} if each is True else each for name, each in own.items()}
    required = [name for name in _of_type(list, flat.pop("required", None)) if isinstance(name, str)]
    notes = [flat.get("description")]
    parts = [_flatten(each) for each in _of_type(list, schema.get("allOf"))]
    properties = _merge("allOf", [{"properties": properties}, *parts])
    for branch in parts:
        required += branch.get("required", ())
        notes.append(branch.get("description"))
    for choice in (schema.get("anyOf"), schema.get("oneOf")):
        branches = [_flatten(each) for each in _of_type(list, choice) if may_be_object(each)]
        _add_alternatives(properties, branches)
        needs = [branch.get("required", []) for branch in branches]
        required += [name for name in (needs[0] if needs else ()) if all(name in each for each in needs)]
        if all(needs) and len(sets := dict.fromkeys(f"({', '.join(each)})" for each in needs)) > 1:
            notes.append(f"Give one of these sets of parameters: {' or '.join(sets)}.")
    dependent = _of_type(dict, schema.get("dependencies")).values()
    _add_alternatives(properties, [_flatten(each) for each in (schema.get("then"), schema.get("else"), *dependent)])
    flat["properties"] = properties
    if required:
        flat["required"] = list(dict.fromkeys(required))
    if description := " ".join(note for note in notes if isinstance(note, str)):
        flat["description"] = description
    return flat


def may_be_object(schema: Any) -> bool:
    kinds = (schema.get("type") or "object") if isinstance(schema, dict) else "object"
    return "object" in kinds if isinstance(kinds, list) else str(kinds).lower() == "object"


def _of_type(kind: type, value: Any) -> Any:
    return value if isinstance(value, kind) else kind()


def _add_alternatives(properties: dict[str, Any], branches: list[dict[str, Any]]) -> None:
    for name, schema in _merge("anyOf", branches).items():
        if not properties.get(name):  # What the top says of a parameter holds in every branch.
            properties[name] = schema


def _merge(keyword: str, branches: list[dict[str, Any]]) -> dict[str, Any]:
    """The parameters of all the branches. Where they differ about one, `keyword` joins what they say."""
    forms: dict[str, dict[str, Any]] = {}
    for branch in branches:
        for name, schema in branch["properties"].items():
            forms.setdefault(name, {})[repr(schema)] = schema
    distinct = {name: list(each.values()) for name, each in forms.items()}
    return {name: each[0] if len(each) == 1 else {keyword: each} for name, each in distinct.items()}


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
        if result.get("type") == "array":
            result.setdefault("items", {})  # It means the same, and OpenAI refuses an array without it.
        if "$ref" not in schema:
            return result
        target = self.convert(self._target(schema["$ref"]), depth + 1)
        if isinstance(target, dict) and result.keys() <= _NOTES:
            return target | result
        return result | {"allOf": [target, *_of_type(list, result.get("allOf"))]}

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
            schema["allOf"] = [*_of_type(list, schema.get("allOf")), {"dependencies": schema.pop(key)}]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):  # Draft 4's form.
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
