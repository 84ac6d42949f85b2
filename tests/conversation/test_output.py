"""The exit code in rpi's words for a failed command."""

import pytest
from msgspec import convert

from bridge.conversation.output import read_ending
from bridge.rpi.messages import ToolResult


@pytest.mark.parametrize("shell", ["Command", "PowerShell"])
def test_each_shells_exit_code_is_kept_apart_from_its_output(shell):
    result = convert(
        {"content": [{"type": "text", "text": f"tool error: out\n\n{shell} exited with code 3"}]}, ToolResult
    )
    ending = read_ending(result, failed=True)
    assert (ending.output, ending.exit_code) == ("out", 3)
