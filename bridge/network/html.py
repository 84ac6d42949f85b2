"""HTML as Markdown, in bounded time and memory."""

import time
from collections.abc import Callable
from typing import Any

from bs4 import BeautifulSoup, ParserRejectedMarkup, Tag
from markdownify import MarkdownConverter

TIME_LIMIT_S = 20
_MAX_ELEMENTS, _MAX_DEPTH, _MAX_CHARACTERS = 200_000, 100, 10_000_000
_UNSEEN = frozenset("script style template svg iframe select".split())
# The attributes that Markdown can show, and their longest useful values. The numbers multiply the text's size.
_KEPT = {"href": 2000, "src": 2000, "alt": 2000, "colspan": 2, "start": 6}
# End tags that HTML lets a page leave out, by the start tag that implies them. Python's parser knows none.
_CELLS, _TERMS = ("p", "td", "th"), ("p", "dt", "dd")
_IMPLIED = {
    "p": ("p",),
    "li": ("p", "li"),
    "td": _CELLS,
    "th": _CELLS,
    "tr": (*_CELLS, "tr"),
    "dt": _TERMS,
    "dd": _TERMS,
}


class _Soup(BeautifulSoup):
    def __init__(self, html: str, check: Callable[[bool], None]) -> None:
        self._check, self._elements = check, 0
        super().__init__(f"<body>{html}", "html.parser")  # Without a tag, it warns of text that looks like a URL.

    def handle_starttag(self, name: str, namespace: Any, prefix: Any, attrs: Any, *args: Any, **more: Any) -> Any:  # type: ignore[override]
        self._elements += 1
        self._check(self._elements <= _MAX_ELEMENTS)
        self.endData()
        while len(self.tagStack) > _MAX_DEPTH or self.tagStack[-1].name in _IMPLIED.get(name, ()):
            self.popTag()
        kept = {key: value for key, value in attrs.items() if len(value) <= _KEPT.get(key, -1) and value[:5] != "data:"}
        return super().handle_starttag(name, namespace, prefix, kept, *args, **more)

    def handle_data(self, data: str) -> None:
        self._check(True)
        super().handle_data(data)


class _Converter(MarkdownConverter):
    check: Callable[[bool], None]

    def process_tag(self, node: Tag, parent_tags: set[str]) -> str:
        text: str = "" if node.name in _UNSEEN else super().process_tag(node, parent_tags)  # type: ignore[misc]
        self.check(len(text) <= _MAX_CHARACTERS)
        return text

    def convert_title(self, node: Tag, text: str, parent_tags: set[str]) -> str:
        return f"\n\n{text.strip()}\n\n"


def as_markdown(html: str) -> str:
    """It blocks. Raises `ValueError` for a page that is past the limits."""
    deadline = time.monotonic() + TIME_LIMIT_S

    def check(is_within_limits: bool) -> None:
        if not is_within_limits or time.monotonic() > deadline:
            raise ValueError("it is too intricate")

    converter = _Converter(heading_style="atx", bullets="-", escape_underscores=False, table_infer_header=True)
    converter.check = check
    try:
        return converter.convert_soup(_Soup(html, check))
    except ParserRejectedMarkup:
        raise ValueError("it is not HTML") from None
