from hypothesis import given
from hypothesis import strategies as st

from bridge.conversation.terminal_text import Tail

CONTROLS = ["\x1b[1;31m", "\x1b[2K", "\x1b]0;title\x07", "\x1b]8;;file:///a\x1b\\", "\x1b(B", "\x1b7", "\0", "\x07"]


@given(st.lists(st.sampled_from([*CONTROLS, "a", "é✓", "long words", "\t", "\n", "\r"])), st.data())
def test_the_tail_is_the_same_however_the_output_is_split(tokens, data):
    printed, limit = "".join(tokens), data.draw(st.integers(1, 40))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(printed)))))
    tail = Tail(limit)
    passed = "".join(tail.add(printed[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True))

    plain = "".join(token for token in tokens if token not in CONTROLS)
    expected = "\n".join(["", *filter(None, line.split("\r"))][-1] for line in plain.split("\n"))
    assert passed == plain
    assert (tail.text, tail.is_cut) == (expected[-limit:], len(expected) > limit)
    assert tail.total_lines == len(expected.splitlines())
    assert tail.last_line_bytes == len(["", *expected.splitlines()][-1].encode())


def test_a_sequence_that_never_ends_hides_no_later_line():
    tail = Tail()
    for piece in ("\x1b]junk", "\nnext\n"):
        tail.add(piece)
    assert tail.text == "junk\nnext\n"


def test_a_cut_tail_says_so_and_starts_at_a_line():
    tail = Tail(12)
    tail.add("first line\nsecond\nthird\n")
    assert tail.readable() == "[… earlier output is not shown …]\nthird\n"
