"""How many tools the model gets, and how long a sampled reply may be."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.mcp.overflow import within_limits
from bridge.mcp.sampling import cut_reply, estimate_tokens
from bridge.tools.external import ExternalTool
from bridge.tools.tool import object_schema


def tools(count, prefix="t"):
    return [ExternalTool(f"{prefix}{number}", "", object_schema({}), None) for number in range(count)]


@pytest.mark.parametrize(
    ("own", "offered", "direct"), [(7, 120, 120), (7, 121, 118), (4, 300, 121), (40, 100, 85), (0, 127, 127)]
)
def test_the_model_gets_at_most_128_tools_with_rpis_own(own, offered, direct):
    names = [tool.name for tool in within_limits(tools(1, "ours"), tools(offered), [], own)]
    assert own + len(names) == 128
    assert sum(name.startswith("t") for name in names) == direct
    assert ("mcp__call_tool" in names) == (direct < offered)


@pytest.mark.parametrize(
    ("text", "reason", "stops", "expected"),
    [
        ("short", "endTurn", [], ("short", "endTurn")),
        ("short", "maxTokens", [], ("short", "maxTokens")),
        ("a much longer reply", "endTurn", [], ("a much l", "maxTokens")),
        ("日本語の返事", "endTurn", [], ("日本", "maxTokens")),
        ("one. two! three", "maxTokens", ["!", "", "."], ("one", "stopSequence")),
        ("a much longer reply.", "endTurn", ["."], ("a much l", "maxTokens")),
    ],
)
def test_a_reply_ends_at_its_first_limit(text, reason, stops, expected):
    assert cut_reply(text, reason, 2, stops) == expected


@given(st.text(), st.text(), st.integers(1, 5))
def test_estimates_add_up_and_bound_the_reply(first, second, limit):
    assert estimate_tokens(first) + estimate_tokens(second) == estimate_tokens(first + second)
    kept, reason = cut_reply(first, "endTurn", limit, [])
    assert estimate_tokens(kept) <= limit
    assert first.startswith(kept)
    assert (reason == "endTurn") == (kept == first)
