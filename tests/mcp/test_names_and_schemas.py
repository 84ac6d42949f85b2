import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft7Validator, Draft202012Validator

from bridge.mcp.names import server_prefixes, tool_name
from bridge.mcp.schemas import adapt, is_plain

NAMES = st.lists(st.sampled_from(["a", "_", "__", ".", " ", "語", "b" * 30]), max_size=4).map("".join)
VALUES = st.recursive(
    st.integers(0, 3) | st.just("s"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "id", "$ref"]), inner),
    max_leaves=5,
)


@given(st.lists(NAMES, max_size=4), st.sets(NAMES, max_size=4))
def test_names_are_legal_and_distinct(servers, tools):
    names = [tool_name(prefix, tool) for prefix in server_prefixes(servers) for tool in tools]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"mcp__[A-Za-z0-9_-]{1,59}", name) for name in names)


@pytest.mark.parametrize(
    "member",
    [
        {"prefixItems": [{"type": "integer"}], "items": {"type": "string"}},
        {"dependentRequired": {"a": ["id"]}, "dependentSchemas": {"id": {"maxProperties": 1}}},
        {"$ref": "#/$defs/small%20one", "minimum": 1},
        {"$ref": "#small", "description": "d"},
        {"properties": {"id": {"type": "string"}, "$ref": {"const": {"id": 1}}}},
    ],
)
@given(value=VALUES)
def test_an_adapted_schema_means_the_same(member, value):
    schema = {"$id": "https://example.com/s", "type": "object", "properties": {"a": member}}
    schema["$defs"] = {"small one": {"$anchor": "small", "type": "integer", "maximum": 2}}
    adapted = adapt(schema)
    assert adapted.keys() == {"type", "properties"}
    assert Draft7Validator(adapted).is_valid({"a": value}) == Draft202012Validator(schema).is_valid({"a": value})


TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
BY_ID = {"type": "object", "properties": {"a": {"const": 1}, "id": NUMBER}, "required": ["a", "id"]}
BY_NAME = {"type": "object", "properties": {"a": {"const": 2}, "name": TEXT}, "required": ["a", "name"]}
COMPOSED = [
    ({"oneOf": [BY_ID, BY_NAME]}, ["a"]),
    ({"anyOf": [{"allOf": [BY_ID]}, BY_NAME, {"type": "null"}]}, ["a"]),
    ({"allOf": [BY_ID, {"properties": {"id": {"minimum": 1}, "name": TEXT}}]}, ["a", "id"]),
    ({"$ref": "#/$defs/it", "$defs": {"it": BY_ID}, "properties": {"name": TEXT}}, ["a", "id"]),
    (
        BY_NAME | {"dependentRequired": {"id": ["a"]}, "dependentSchemas": {"a": {"properties": {"id": NUMBER}}}},
        ["a", "name"],
    ),
    (BY_ID | {"if": {"required": ["id"]}, "then": {"properties": {"name": TEXT}}, "not": {"const": {}}}, ["a", "id"]),
]


@pytest.mark.parametrize(("schema", "required"), COMPOSED)
@given(st.fixed_dictionaries({"a": st.integers(1, 2)}, optional={"id": st.integers(0, 2), "name": st.just("s")}))
def test_the_top_is_a_plain_object_that_takes_all_that_the_original_did(schema, required, arguments):
    adapted = adapt(schema)
    assert adapted.keys() - {"description"} == {"type", "properties", "required"}
    assert (adapted["type"], adapted["properties"].keys()) == ("object", {"a", "id", "name"})
    assert adapted["required"] == required
    assert Draft7Validator(adapted).is_valid(arguments) or not Draft202012Validator(schema).is_valid(arguments)


def test_the_model_is_told_of_the_alternatives():
    adapted = adapt({"oneOf": [BY_ID, BY_NAME]})
    assert adapted["description"] == "Give one of these sets of parameters: (a, id) or (a, name)."
    assert adapted["properties"]["a"] == {"anyOf": [{"const": 1}, {"const": 2}]}


KEYWORDS = st.sampled_from(
    "type properties required allOf anyOf oneOf then $ref items prefixItems dependentRequired description a".split()
)


@given(
    st.dictionaries(
        KEYWORDS,
        st.recursive(
            st.sampled_from([None, True, 1, "object", "array", "#", "#/a"]),
            lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORDS, inner),
        ),
    )
)
def test_any_json_is_made_plain_or_kept_from_providers(schema):
    adapted = adapt(schema)
    assert adapted["type"] == "object"
    assert is_plain(adapted) or adapted == schema | {"type": "object"}


@pytest.mark.parametrize(
    "schema",
    [
        {"allOf": 1, "dependentRequired": {"a": []}},
        {"allOf": None, "$ref": "#/$defs/it", "$defs": {"it": BY_ID}},
        {"properties": {"a": {"allOf": True, "dependentSchemas": {}}}},
    ],
)
def test_a_keyword_of_the_wrong_type_is_survived(schema):
    assert is_plain(adapt(schema))


def test_references_are_not_written_out_where_that_would_multiply_a_long_enum():
    zones = {"enum": [f"zone {number}" for number in range(2000)]}

    def schema(count):
        properties = {f"p{number}": {"$ref": "#/$defs/zone"} for number in range(count)}
        return {"type": "object", "$defs": {"zone": zones}, "properties": properties}

    assert adapt(schema(2))["properties"] == {"p0": zones, "p1": zones}
    assert adapt(schema(300)) == schema(300)


def test_an_anchor_is_looked_for_in_the_schema_that_the_reference_names():
    parts = {name: {"$id": name, "items": {"$anchor": "it", "const": name}} for name in ("one", "two")}
    adapted = adapt({"$defs": parts, "properties": {"a": {"$ref": "one#it"}, "b": {"$ref": "two#it"}}})
    assert adapted["properties"] == {"a": {"const": "one"}, "b": {"const": "two"}}
