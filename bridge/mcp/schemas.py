"""MCP's JSON Schemas (draft 2020-12 by default) in the form that both rpi and providers take.

rpi takes only draft 7 with no anchors. Providers want a plain object at the top, with its parameters in `properties`.
"""

from collections import Counter
from itertools import chain
from typing import Any
from urllib.parse import unquote

# The keywords whose value is a map of schemas, a list of schemas, or one schema.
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
_MAX_COPIED_CHARS = 256 * 1024  # rpi takes no more than this for all tools together.


class _Unfit(Exception):
    """The schema is recursive or too large, or a reference leads nowhere."""


def adapt(schema: dict[str, Any]) -> dict[str, Any]:
    """A schema that cannot be adapted keeps its form. If that is not plain, or rpi refuses it, no provider gets it."""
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
    own: dict[str, Any] = {
        name: {} if each is True else each for name, each in _of_type(dict, flat.pop("properties", None)).items()
    }
    required = [name for name in _of_type(list, flat.pop("required", None)) if isinstance(name, str)]
    notes = [flat.get("description")]
    parts = [_flatten(each) for each in _of_type(list, schema.get("allOf"))]
    properties = _merge("allOf", [{"properties": own}, *parts])
    for part in parts:
        required += part.get("required", ())
        notes.append(part.get("description"))
    for choice in (schema.get("anyOf"), schema.get("oneOf")):
        branches = [_flatten(each) for each in _of_type(list, choice) if may_be_object(each)]
        _add_alternatives(properties, branches)
        needs = [branch.get("required", []) for branch in branches]
        required += _in_all(needs)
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


def _in_all(lists: list[list[str]]) -> list[str]:
    """No list may hold a name twice."""
    return [name for name, count in Counter(chain(*lists)).items() if count == len(lists)]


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
    """Converts one schema to draft 7, with a copy of its target in the place of each reference."""

    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._nodes = 0
        self._copied_chars = 0
        self._labels: dict[int, dict[tuple[str, str], Any]] = {}  # By the `id` of the schema that was searched.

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
        target = self._target(schema["$ref"])
        self._copied_chars += len(repr(target))  # One node may be a long `enum`, to which many parameters refer.
        if self._copied_chars > _MAX_COPIED_CHARS:
            raise _Unfit
        target = self.convert(target, depth + 1)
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
            found = self._labelled(self._root, "$id", base)
        if fragment and not fragment.startswith("/"):
            return self._labelled(found, "$anchor", fragment)
        try:
            for step in unquote(fragment).split("/")[1:]:
                found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            raise _Unfit from None
        return found

    def _labelled(self, within: Any, keyword: str, label: str) -> Any:
        if id(within) not in self._labels:
            self._labels[id(within)] = _labels_in(within)
        if (found := self._labels[id(within)].get((keyword, label))) is None:
            raise _Unfit
        return found


def _labels_in(root: Any) -> dict[tuple[str, str], Any]:
    """The schemas in `root` that have an `$id` or an `$anchor`, by that keyword and its value."""
    labels: dict[tuple[str, str], Any] = {}
    waiting = [root]
    while waiting:
        value = waiting.pop()
        if isinstance(value, list):
            waiting += value
        elif isinstance(value, dict):
            waiting += value.values()
            for keyword in ("$id", "$anchor"):
                if isinstance(label := value.get(keyword), str):
                    labels.setdefault((keyword, label), value)
    return labels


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
