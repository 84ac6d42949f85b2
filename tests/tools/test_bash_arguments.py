from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.tools.bash import BashRequest, bash_definition, read_job_number, read_request
from bridge.tools.tool import CallFailed


def test_nulls_quoted_values_and_unknown_keys_are_taken():
    assert read_request({"command": "ls", "timeout": None, "background": None, "__rpi": {}}, {}) == BashRequest(
        "ls", 120
    )
    arguments = {"command": "ls", "timeout": "30", "description": "why", "background": "false", "outside_sandbox": True}
    assert read_request(arguments, {}) == BashRequest("ls", 30, "why", False, True)
    assert [read_job_number("stop_job", {"job": job}) for job in (2, "2", 2.0)] == [2, 2, 2]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"command": None}, "`command` is required"),
        ({"command": "a\0b"}, "NUL"),
        ({"timeout": 0}, "finite number"),
        ({"timeout": True}, "finite number"),
        ({"timeout": 3e6}, "maximum is 2147483.647 seconds"),
        ({"background": "yes"}, "`background` must be true or false"),
        ({"beyond_undo": "data"}, "`beyond_undo` must be a list"),
        ({"description": 3}, "`description` must be a string"),
    ],
)
def test_bad_arguments_are_named(arguments, complaint):
    with pytest.raises(CallFailed, match=complaint):
        read_request({"command": "ls"} | arguments, {})


VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=2)


@given(st.fixed_dictionaries({"command": st.text()}, optional=dict.fromkeys(["timeout", "background"], VALUES)))
def test_any_arguments_give_a_sound_request_or_a_complaint(arguments):
    with suppress(CallFailed):
        request = read_request(arguments, {})
        assert request.command == arguments["command"]
        assert request.timeout_s is None or 0 < request.timeout_s < 3e6


@pytest.mark.parametrize(("value", "told"), [("7.5", "7.5"), ("soon", "120"), ("-1", "120")])
def test_the_model_is_told_the_default_timeout(value, told):
    assert f"after {told} seconds" in bash_definition({"RPI_BASH_TIMEOUT": value}).description
