"""A file's text has two forms.

The *stored* form turns back into the file's exact bytes: it has the byte-order mark and the line ends, and a lone
surrogate for each byte that is not UTF-8. The *plain* form has no mark and only LF; texts are compared in it.
A file is taken for another encoding than UTF-8 only if its byte-order mark says so.
"""

import re
from contextlib import suppress

from bridge.tools.text.differences import hunks, split_lines

BOM = "\ufeff"
UTF_8 = "utf-8"
_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # The first one's mark begins with the third one's.
_GUESSED = (  # What editors take a file for that is not UTF-8.
    "cp1252 latin-1 cp1250 cp1251 cp1253 cp1254 cp1255 cp1256 cp1257 cp1258 cp874 cp866 koi8-u iso8859-2 iso8859-5 "
    "iso8859-7 cp932 euc-jp cp949 gb18030 big5hkscs"
).split()
_STORED_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_SURROGATE = re.compile("[\ud800-\udfff]")


def marked_encoding(data: bytes) -> str:
    return next((encoding for encoding in _MARKED if data.startswith(BOM.encode(encoding))), UTF_8)


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encode(stored: str, encoding: str = UTF_8) -> bytes:
    return stored.encode(encoding, errors="surrogateescape")


def is_utf8(text: str) -> bool:
    return text.isascii() or not _SURROGATE.search(text)


def printable(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def plain(stored: str) -> str:
    return with_lf(stored.removeprefix(BOM))


def mark_of(stored: str) -> str:
    return BOM if stored.startswith(BOM) else ""


def line_end_of(stored: str) -> str:
    """The line end for new lines: that of the first line."""
    first = stored.find("\n")
    if first < 0:
        return "\r" if "\r" in stored else "\n"
    return "\r\n" if stored.endswith("\r", 0, first) else "\n"


def evenly_like(stored: str, text: str) -> str:
    """Plain `text` as an editor would save it over `stored`: with its mark, and with one kind of line end."""
    return mark_of(stored) + text.replace("\n", line_end_of(stored))


def stored_like(stored: str, text: str) -> str:
    """Plain `text` in the form of `stored`. Where line ends are mixed, each line that stays keeps its own."""
    before = plain(stored)
    if evenly_like(stored, before) == stored:
        return evenly_like(stored, text)
    kept, lines, line_end = _STORED_LINE.findall(stored.removeprefix(BOM)), split_lines(text), line_end_of(stored)
    pieces, done = [mark_of(stored)], 0
    for hunk in hunks(split_lines(before), lines):
        pieces += kept[done : hunk.old_start]
        pieces += (line.replace("\n", line_end) for line in lines[hunk.new_start : hunk.new_end])
        done = hunk.old_end
    return join_stored([*pieces, *kept[done:]])


def join_stored(pieces: list[str]) -> str:
    """A lone CR that comes to stand before an LF would make one line end of two, so it gets an LF of its own."""
    joined: list[str] = []
    for piece in filter(None, pieces):
        if joined and joined[-1].endswith("\r") and piece.startswith("\n"):
            joined.append("\n")
        joined.append(piece)
    return "".join(joined)


def as_shown(stored: str, shown: str, text: str) -> str | None:
    """Stored `text` in the encoding that makes `stored` read as `shown`, an editor's text. None if none does."""
    for encoding in _GUESSED:
        with suppress(UnicodeError):
            if with_lf(encode(stored).decode(encoding)) == with_lf(shown):
                return with_lf(encode(text).decode(encoding))
    return None


def odd_bytes(stored: str) -> list[str]:
    """Those that are not UTF-8."""
    return _SURROGATE.findall(stored)
