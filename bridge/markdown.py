"""Putting other people's text into Markdown so that it stays text."""

import re

_BACKTICKS = re.compile(r"`+")
_ACTIVE = re.compile(r"[`*\[\]<>\\~&|$]|(?<![^\W_])_|_(?![^\W_])|^\s*(?:[#+=-]|\d+[.)](?: |$))")
# Control characters and direction overrides can make a command look like another.
_DECEPTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    return _DECEPTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str, limit: int = 80) -> str:
    line = " ".join(text.lstrip()[: limit * 8].split())
    return visible(line if len(line) <= limit else line[: limit - 1] + "…")


def _longest_run(text: str) -> int:
    return max(map(len, _BACKTICKS.findall(text)), default=0) if "`" in text else 0


def code(text: str) -> str:
    line = visible(text).replace("\n", " ")
    ticks = "`" * (_longest_run(line) + 1)
    return f"{ticks} {line} {ticks}" if len(ticks) > 1 else f"`{line or ' '}`"


def literal(text: str) -> str:
    """One line that reads well whether or not the editor takes it for Markdown."""
    line = visible(text).replace("\n", " ")
    return code(line) if _ACTIVE.search(line) else line


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, _longest_run(text) + 1)
    body = text.removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"
