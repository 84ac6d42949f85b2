"""Users' and models' text stays text, as a real Markdown parser sees it."""

import re

from hypothesis import given
from markdown_it import MarkdownIt

from bridge import markdown
from tests.support.strategies import texts

MARKUP = texts(
    "`", "```", "*", "_", "a", "b c", "\n", "<i>", "[l](u)", "![", "&amp;", "\\", "#", "~~", "1. ", "- ", "é"
)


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
    blocks = {token.type.removesuffix("_open").removesuffix("_close") for token in tokens}
    assert blocks <= {"inline", "paragraph", "list_item", "bullet_list", "ordered_list"}
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "code_inline", "hardbreak"}
    assert re.sub(r"[\s`\d.-]", "", "".join(child.content for child in inline)) == re.sub(r"[\s`\d.-]", "", text)
