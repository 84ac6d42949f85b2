from itertools import pairwise

import anyio
from hypothesis import given
from hypothesis import strategies as st

from bridge.rpi.backlog import BURST_FRAMES, BURST_WINDOW_S, Backlog
from bridge.rpi.events import Delta, ToolProgress
from bridge.rpi.messages import ToolResult


def taken(events, seconds_apart):
    async def run():
        backlog = Backlog()
        for number, event in enumerate(events):
            backlog.put(event, 1 + number * seconds_apart)
        return backlog.take_now()

    return anyio.run(run)


@given(st.lists(st.tuples(st.integers(0, 2), st.text(max_size=3))))
def test_waiting_deltas_are_merged_in_order(deltas):
    merged = taken([Delta("text_delta", "m", index, text) for index, text in deltas], 0.04)
    assert [(each.content_index, letter) for each in merged for letter in each.delta] == [
        (index, letter) for index, text in deltas for letter in text
    ]
    assert all(one.content_index != other.content_index for one, other in pairwise(merged))


def test_a_burst_is_left_to_its_message_end_and_the_next_message_streams():
    burst = [Delta("text_delta", "m1", 0, "x") for _ in range(BURST_FRAMES + 500)]
    assert [each.message_id for each in taken([*burst, Delta("text_delta", "m2", 0, "y")], 0.0001)] == ["m2"]


@given(st.floats(0, 3 * BURST_WINDOW_S))
def test_a_burst_is_seen_as_soon_wherever_in_a_message_it_begins(pause):
    async def passed_on():
        backlog, count = Backlog(), 0
        backlog.put(Delta("text_delta", "m1", 0, "before"), 1)
        for frame in range(4 * BURST_FRAMES):
            backlog.put(Delta("text_delta", "m1", 0, "x"), 1 + pause + frame * 0.001)
            count += len(backlog.take_now())
        return count - 1

    assert anyio.run(passed_on) <= BURST_FRAMES


def test_only_the_rest_of_the_bursts_own_deltas_goes_undecoded():
    lines = [
        b'{"type":"message_update","delta":"x","messageId":"m1"}',
        b'{"type":"message_update","delta":"x","messageId":"m11"}',
        b'{"type":"message_update","delta":",\\"messageId\\":\\"m1\\"}","messageId":"m2"}',
        b'{"type":"message_end","message":{},"messageId":"m1"}',
    ]

    async def kept(frames):
        backlog = Backlog()
        for _ in range(frames):
            backlog.put(Delta("text_delta", "m1", 0, "x"), 1)
        return list(backlog.sift(lines))

    assert (anyio.run(kept, BURST_FRAMES), anyio.run(kept, BURST_FRAMES + 1)) == (lines, lines[1:])


def test_only_the_last_snapshot_of_a_command_waits():
    snapshots = [ToolProgress(call, ToolResult(text)) for call, text in (("a", "1"), ("b", "x"), ("a", "12"))]
    assert [(each.tool_call_id, each.partial_result.text) for each in taken(snapshots, 1)] == [("a", "12"), ("b", "x")]
