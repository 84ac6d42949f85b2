"""From bytes to lines, and from lines to messages."""

import json
from itertools import pairwise
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.jsonrpc.framing import LineSplitter, Oversized, read_as
from bridge.jsonrpc.messages import RpcError, parse

STREAMS = st.lists(st.sampled_from([b"\n", b"\r", b" ", b"a", b"bcdef", b"\xe2\x80\xa8", b"\xff"])).map(b"".join)


@given(STREAMS, st.lists(st.integers(0, 200)), st.integers(1, 30))
def test_where_reads_stop_makes_no_difference(stream, cuts, limit):
    splitter, stream = LineSplitter(limit), stream + b"\n"
    pieces = (stream[start:end] for start, end in pairwise([0, *sorted(cuts), None]))
    lines = [
        ("too long", line.head) if isinstance(line, Oversized) else line
        for piece in pieces
        for line in splitter.feed(piece)
    ]
    expected = (("too long", line[:limit]) if len(line) > limit else line for line in stream.split(b"\n"))
    assert lines == [line for line in expected if isinstance(line, tuple) or line.strip()]


@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "\\", "\\ud83d", "u", "é", '"'])).map("".join))
def test_half_a_surrogate_pair_becomes_the_replacement_character(text):
    expected = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    assert read_as(list[str], json.dumps([text, "."]).encode())[0] == expected


def test_bad_utf8_and_a_byte_order_mark_are_mended():
    assert read_as(dict[str, Any], b'\xef\xbb\xbf{"a": "x\xffy"}') == {"a": "x\ufffdy"}


@given(st.binary() | st.text().map(str.encode))
def test_random_bytes_are_a_protocol_error(line):
    with pytest.raises(RpcError) as caught:
        parse(line)
    assert caught.value.code in (-32700, -32600)
