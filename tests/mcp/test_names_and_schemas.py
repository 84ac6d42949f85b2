import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft7Validator, Draft202012Validator

from bridge.mcp.names import server_prefixes, tool_name
from bridge.mcp.schemas import adapt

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
