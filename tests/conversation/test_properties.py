"""Text and diffs reach the editor whole, whatever they hold."""

import difflib

from hypothesis import given
from hypothesis import strategies as st

from bridge.conversation import file_change
from bridge.conversation.streams import Streams
from bridge.rpi.messages import MessageBlock
from tests.support.strategies import texts


@given(st.lists(st.text(min_size=1)), st.integers(0, 20))
def test_text_is_sent_exactly_once_however_many_last_deltas_are_lost(deltas, arrived):
    streams = Streams()
    updates = [update for delta in deltas[:arrived] for update in streams.add("m", 0, "text_delta", delta)]
    updates += streams.finish("m", 0, MessageBlock("text", "".join(deltas)))
    assert "".join(update.content for update in updates) == "".join(deltas)


FILES = texts("a\n", "b\n", "\n", "--- c\n", "@@ -1 +1 @@\n", "\\ d\n", "\f", "e", max_size=30)


@given(FILES, FILES)
def test_a_patch_with_all_its_context_gives_back_both_texts(before, after):
    old, new = ([line + "\n" for line in text.split("\n")[:-1]] + text.split("\n")[-1:] for text in (before, after))
    lines = difflib.unified_diff([*filter(None, old)], [*filter(None, new)], "f", "f", n=100)
    patch = "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    assert file_change.hunks(patch) == ([(before, after)] if before != after else [])
