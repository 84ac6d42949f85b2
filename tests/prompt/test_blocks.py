"""A prompt's blocks on their way to rpi and back."""

import json

from hypothesis import given
from hypothesis import strategies as st

from bridge.prompt.blocks import Block, MentionedResource, as_typed, compose, joined
from bridge.prompt.packing import shorten
from bridge.rpi.content import Picture
from tests.support.strategies import texts


@given(st.lists(st.tuples(texts("a", "é ", "\n", "<file>", min_size=1), texts("b", "\n", '"')), min_size=1, max_size=4))
def test_a_stored_prompt_replays_as_its_blocks(pairs):
    blocks = []
    for text, content in pairs:
        blocks += [
            Block(type="text", text=text),
            Block(type="resource", resource=MentionedResource(uri="u", text=content)),
        ]
    (stored,) = joined(compose(blocks).parts)
    replayed = [getattr(each, "text", each) for each in as_typed(stored)]
    assert replayed == [text for pair in pairs for text in pair]


@given(st.lists(st.tuples(st.sampled_from(["a", "\x01", "語"]), st.sampled_from([5, 9000, 90_000])), max_size=12))
def test_shortened_parts_fit_and_nothing_is_lost(sizes):
    parts = [*(f"{place}{letter * count}" for place, (letter, count) in enumerate(sizes)), Picture("x", "y")]
    spilled = []
    short, _ = shorten(parts, 200_000, lambda text: spilled.append(text) or "/file")
    assert len(json.dumps([part for part in short if isinstance(part, str)], ensure_ascii=False).encode()) <= 200_000
    assert all(part in short or any(part in text for text in spilled) for part in parts)
