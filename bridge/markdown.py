"""Putting other people's text into Markdown so that it stays text."""

import re
from collections.abc import Callable, Sequence

_BACKTICKS = r"`+"
_ACTIVE = r"[`*\[\]<>\\~&|$]|(?<![^\W_])_|_(?![^\W_])|^\s*(?:[#+=-]|\d+[.)](?: |$))"
# Control characters and direction overrides can make a command look like another.
_DECEPTIVE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]"
# Spaces that are not spaces, and characters that draw nothing. Joiners are left where a script or an emoji needs them.
_UNSEEN = (
    "[\xa0\xad\u034f\u061c\u115f\u1160\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200a\u200e\u200f\u2028\u2029\u202f"
    "\u205f-\u2065\u206a-\u206f\u2800\u3000\u3164\ufe00-\ufe0e\ufeff\uffa0\ufff0-\ufffb\U000e0000-\U000e0fff]"
    "|(?<![^\x00-\x7f])[\u200c\u200d\ufe0f]"
)
_LIST_MARKER = r"(?:\d{1,3}\.|-) (?=\S)"  # A list still reads as it was written.
_CODE_OR_WORD = r"(?<!\S)`([^`\n]++)`([.,:;!?)]*+)(?!\S)|\S++"


def _escaped(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()


def visible(text: str) -> str:
    return re.sub(_DECEPTIVE, _escaped, text)


def unmistakable(text: str) -> str:
    """For what the user approves: every character that would not be seen for what it is, is spelled out."""
    return re.sub(_UNSEEN, _escaped, visible(text))


def one_line(text: str, limit: int = 80) -> str:
    line = " ".join(text.lstrip()[: limit * 8].split())
    return visible(line if len(line) <= limit else line[: limit - 1] + "…")


def _longest_run(text: str) -> int:
    return max(map(len, re.findall(_BACKTICKS, text)), default=0) if "`" in text else 0


def code(text: str) -> str:
    line = visible(text).replace("\n", " ")
    ticks = "`" * (_longest_run(line) + 1)
    return f"{ticks} {line} {ticks}" if len(ticks) > 1 else f"`{line or ' '}`"


def literal(text: str) -> str:
    """One line that reads well whether or not the editor takes it for Markdown."""
    line = visible(text).replace("\n", " ")
    return code(line) if re.search(_ACTIVE, line) else line


def prose(text: str) -> str:
    """Sentences that wrap, unlike a fence. Only the words that Markdown would act on are set as code."""
    active = re.compile(_ACTIVE)

    def word(found: re.Match[str]) -> str:
        if found[1]:
            return code(found[1]) + found[2]
        if not active.search(found.string, found.start(), found.end()):
            return found[0]
        bare = found[0].rstrip(".,:;")  # The sentence's own punctuation stays outside.
        return code(bare) + found[0][len(bare) :]

    def line_of(text: str) -> str:
        marker = re.match(_LIST_MARKER, text)
        lead = marker[0] if marker else ""
        return lead + re.sub(_CODE_OR_WORD, word, text[len(lead) :])

    blocks = re.split(r"\n\s*\n", visible(text).strip())
    return "\n\n".join("  \n".join(line_of(line.strip()) for line in each.split("\n")) for each in blocks)


def first_few(names: Sequence[str], most: int, spell: Callable[[str], str] = str) -> str:
    """As in "a, b and 3 more"."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(spell, names[:most])) + more


def paragraphs(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, _longest_run(text) + 1)
    body = text.removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"
