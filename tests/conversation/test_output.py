"""A command's output and exit code, as they are read from rpi's reports."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import convert

from bridge.conversation.output import Snapshots, read_ending
from bridge.rpi.messages import ToolResult


@pytest.mark.parametrize("shell", ["Command", "PowerShell"])
def test_each_shells_exit_code_is_kept_apart_from_its_output(shell):
    result = convert(
        {"content": [{"type": "text", "text": f"tool error: out\n\n{shell} exited with code 3"}]}, ToolResult
    )
    ending = read_ending(result, failed=True)
    assert (ending.output, ending.exit_code) == ("out", 3)


@given(st.lists(st.integers(1, 40), min_size=1), st.booleans())
def test_snapshots_of_a_tail_become_the_output_once(steps, in_mid_line):
    whole = "".join(f"línea {number}\n" for number in range(sum(steps)))
    output, shown, lines = Snapshots(), "", 0
    for step in steps:
        lines += step
        so_far = "".join(whole.splitlines(keepends=True)[:lines])[: -2 if in_mid_line else None]
        tail = so_far.splitlines()[-50:]  # As rpi cuts it: to its last lines, with no line break at the end.
        snapshot, total = ("\n".join(tail), len(so_far.encode())) if lines > 50 else (so_far, None)
        shown += output.advance(snapshot, total)
    assert shown.rstrip("\n") == so_far.rstrip("\n")
