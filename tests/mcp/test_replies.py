"""Which request a reply ends. `>` is what we send, and `<` what the server does."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp_types import jsonrpc_message_adapter

from bridge.mcp.repairs.replies import Replies


def request(number, method="tools/call"):
    return ">", {"id": number, "method": method}


def notification(name, **params):
    return ">", {"method": f"notifications/{name}", "params": params}


def result(request_id):
    return "<", {"id": request_id, "result": {}}


def error(request_id, code=-32603):
    return "<", {"id": request_id, "error": {"code": code, "message": "it broke"}}


def play(*steps):
    """The ids of the requests that have ended, and the warnings."""
    ended, warnings = [], []
    replies = Replies("s", warnings.append)
    for direction, fields in steps:
        message = {"jsonrpc": "2.0"} | fields
        if direction == ">":
            replies.note_sent(jsonrpc_message_adapter.validate_python(message))
        else:
            ended += [each.id for each in replies.read(json.dumps(message).encode())]
    return ended, warnings


CANCELLED = [request(1), notification("cancelled", requestId=1)]
STARTING = [notification("initialized"), request(1, "tools/list")]
CASES = {
    "an id of another type": ([*map(request, (1, 2, 3)), result("2"), result(3.0), error("1.0")], [2, 3, 1], 0),
    "an error with no id": ([request(1), request(2), error(None)], [1, 2], 0),
    "an id that is no id": ([request(1), request(2), error(True)], [1, 2], 0),
    "a subscription": ([request("l", "subscriptions/listen"), request(1), error(None), error("l")], [1, "l"], 0),
    "an unknown id": ([request(1), result(9), error("x"), result(1)], [1], 1),
    "an unknown id for each call": ([request(1), result(9), result(1), request(2), result(9)], [1], 2),
    "a repeat during the next call": ([request(1), result(1), request(2), result(1)], [1], 1),
    "a repeat while nothing waits": ([request(1), result(1), result(1)], [1], 0),
    "a late reply to a cancelled call": ([*CANCELLED, request(2), result(1)], [1], 0),
    "a parse error after a cancel": ([*CANCELLED, request(2), error(None, -32700)], [2], 0),
    "perhaps the answer to a cancel": ([*CANCELLED, request(2), error(None, -32601), result(2)], [2], 1),
    "an answer to initialized": ([*STARTING, error(None, -32700), result(1)], [1], 0),
    "an answer to initialized with the id 0": ([*STARTING, error(0), result(1)], [1], 0),
    "no answer to initialized": ([*STARTING, result(1), request(2), error(None)], [1, 2], 0),
    "no answer to discover": ([request(1, "server/discover"), request(2, "initialize"), result(2), result(2)], [2], 0),
}


@pytest.mark.parametrize(("steps", "expected", "warning_count"), CASES.values(), ids=CASES)
def test_what_a_reply_ends(steps, expected, warning_count):
    ended, warnings = play(*steps)
    assert (ended, len(warnings)) == (expected, warning_count)


@given(st.recursive(st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(), st.lists))
def test_a_reply_with_any_id_ends_the_call_or_warns(request_id):
    for reply in (result, error):
        ended, warnings = play(request(1), reply(request_id))
        assert (ended, len(warnings)) in (([1], 0), ([], 1))


@given(st.data())
def test_a_reply_cut_anywhere_past_its_first_member_ends_a_request(data):
    forms = [b'{"jsonrpc":"2.0","id":7,"result":{"a":"x"}}', b'{"result":{"id":9,"method":"m"},"jsonrpc":"2.0","id":7}']
    line, replies = data.draw(st.sampled_from(forms)), Replies("s", pytest.fail)
    replies.note_sent(jsonrpc_message_adapter.validate_python({"jsonrpc": "2.0", "id": 7, "method": "tools/call"}))
    assert [message.id for message in replies.read(line[: data.draw(st.integers(16, len(line)))])] == [7]
