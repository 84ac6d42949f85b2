"""Checks frames against the official ACP schema, each against its own definition."""

import json
from functools import cache

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from tests.support import tools

# `session/fork`, and the capability that announces it, are not in the stable schema yet.
_UNSTABLE = ("initialize", "session/fork")


@cache
def _definitions(unstable):
    name = "schema.unstable.json" if unstable else "schema.json"
    file = tools.npm_package("@agentclientprotocol/sdk") / "schema" / "v1" / name
    return json.loads(tools.need(file).read_text(encoding="utf-8"))["$defs"]


def _name_for(definitions, method, is_result):
    names = [name for name, each in definitions.items() if each.get("x-method") == method]
    return next(name for name in names if name.endswith("Response") == is_result)


def _fields(definitions, schema, value):
    """Every property that the branches which fit `value` declare. If there is none, any key may appear."""
    if "$ref" in schema:
        return _fields(definitions, definitions[schema["$ref"].rpartition("/")[2]], value)
    fields = dict(schema.get("properties", {}))
    if any(
        isinstance(each, dict) and each.get("const", value.get(key)) != value.get(key) for key, each in fields.items()
    ):
        return {}
    for part in (*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())):
        fields |= _fields(definitions, part, value)
    return fields


def _unknown_keys(definitions, schema, value, path):
    if isinstance(value, list) and isinstance(schema.get("items"), dict):
        for item in value:
            yield from _unknown_keys(definitions, schema["items"], item, path)
    elif isinstance(value, dict) and (fields := _fields(definitions, schema, value)):
        for key, item in value.items():
            if key in fields:
                yield from _unknown_keys(definitions, fields[key], item, f"{path}.{key}")
            elif key != "_meta":
                yield f"{path}.{key}"


def _check(definitions, schema, value):
    error = best_match(Draft202012Validator(schema | {"$defs": definitions}).iter_errors(value))
    assert not error, f"{error.message[:300]} at {error.json_path} in {json.dumps(value)[:600]}"
    unknown = list(_unknown_keys(definitions, schema, value, "$"))
    assert not unknown, f"keys that the schema does not know: {unknown}"


def check_update(update):
    definitions = _definitions(update["sessionUpdate"] == "cursor_update")
    kinds = {each["properties"]["sessionUpdate"]["const"]: each for each in definitions["SessionUpdate"]["oneOf"]}
    _check(definitions, kinds[update["sessionUpdate"]], update)


def check_frame(frame, answers=None):
    """`answers` is the method of the request that a response belongs to."""
    assert frame.get("jsonrpc") == "2.0", frame
    method = frame.get("method") or answers
    if "error" in frame:
        _check(_definitions(False), {"$ref": "#/$defs/Error"}, frame["error"])
        assert "\n" not in frame["error"]["message"]
    elif method == "session/update":
        assert frame["params"].keys() == {"sessionId", "update"}
        check_update(frame["params"]["update"])
    elif not method.startswith("_"):
        definitions = _definitions(method in _UNSTABLE)
        name = _name_for(definitions, method, "result" in frame)
        _check(definitions, {"$ref": f"#/$defs/{name}"}, frame["result"] if "result" in frame else frame["params"])
