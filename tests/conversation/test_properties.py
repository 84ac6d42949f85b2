import difflib
import json
import re

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bridge import markdown
from bridge.conversation import file_change
from bridge.conversation.output import Snapshots
from bridge.conversation.streams import Streams
from bridge.prompt.blocks import Block as PromptBlock
from bridge.prompt.blocks import Resource, as_typed, compose, joined
from bridge.prompt.packing import shorten
from bridge.rpi.content import Picture
from bridge.rpi.messages import Block


def texts(*pieces, **sizes):
    return st.lists(st.sampled_from(pieces), **sizes).map("".join)


MARKUP = texts(
    "`", "```", "*", "_", "a", "b c", "\n", "<i>", "[l](u)", "![", "&amp;", "\\", "#", "~~", "1. ", "- ", "é"
)


@given(st.lists(st.text(min_size=1)), st.integers(0, 20))
def test_text_is_sent_exactly_once_however_many_last_deltas_are_lost(deltas, arrived):
    streams = Streams()
    updates = [update for delta in deltas[:arrived] for update in streams.add("m", 0, "text_delta", delta)]
    updates += streams.finish("m", 0, Block("text", "".join(deltas)))
    assert "".join(update.content for update in updates) == "".join(deltas)


@given(MARKUP)
def test_a_fence_holds_any_text(text):
    (token,) = MarkdownIt().parse(markdown.fenced(text))
    assert token.content == text.removesuffix("\n") + "\n"


@given(MARKUP.filter(str.strip))
def test_a_literal_shows_as_it_is(text):
    _, inline, _ = MarkdownIt().enable("strikethrough").parse(markdown.literal(markdown.one_line(text, 1000)))
    assert {token.type for token in inline.children} <= {"text", "code_inline"}
    assert "".join(token.content for token in inline.children) == " ".join(text.split())


@given(MARKUP.filter(str.strip))
def test_prose_shows_its_words_and_nothing_else(text):
    tokens = MarkdownIt().enable(["strikethrough", "table"]).parse(markdown.prose(text))
    assert {token.type.rpartition("_")[0] for token in tokens} <= {
        "",
        "paragraph",
        "list_item",
        "bullet_list",
        "ordered_list",
    }
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "code_inline", "hardbreak"}
    assert re.sub(r"[\s`\d.-]", "", "".join(child.content for child in inline)) == re.sub(r"[\s`\d.-]", "", text)


FILES = texts("a\n", "b\n", "\n", "--- c\n", "@@ -1 +1 @@\n", "\\ d\n", "\f", "e", max_size=30)


@given(FILES, FILES)
def test_a_patch_with_all_its_context_gives_back_both_texts(before, after):
    old, new = ([line + "\n" for line in text.split("\n")[:-1]] + text.split("\n")[-1:] for text in (before, after))
    lines = difflib.unified_diff([*filter(None, old)], [*filter(None, new)], "f", "f", n=100)
    patch = "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    assert file_change.hunks(patch) == ([(before, after)] if before != after else [])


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


@given(st.lists(st.tuples(texts("a", "é ", "\n", "<file>", min_size=1), texts("b", "\n", '"')), min_size=1, max_size=4))
def test_a_stored_prompt_replays_as_its_blocks(pairs):
    blocks = []
    for text, content in pairs:
        blocks += [
            PromptBlock(type="text", text=text),
            PromptBlock(type="resource", resource=Resource(uri="u", text=content)),
        ]
    (stored,) = joined(compose(blocks).parts)
    replayed = [getattr(each, "text", each) for each in as_typed(stored)]
    assert replayed == [text for pair in pairs for text in pair]


@given(st.lists(st.tuples(st.sampled_from(["a", "\x01", "語"]), st.sampled_from([5, 9000, 90_000])), max_size=12))
def test_shortened_parts_fit_and_nothing_is_lost(sizes):
    parts, spilled = (
        [*(f"{place}{letter * count}" for place, (letter, count) in enumerate(sizes)), Picture("x", "y")],
        [],
    )
    short, _ = shorten(parts, 200_000, lambda text: spilled.append(text) or "/file")
    assert len(json.dumps([part for part in short if isinstance(part, str)], ensure_ascii=False).encode()) <= 200_000
    assert all(part in short or any(part in text for text in spilled) for part in parts)
