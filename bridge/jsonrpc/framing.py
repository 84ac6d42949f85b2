"""Bytes to lines, and lines to values."""

import re
from functools import cache
from typing import Any, TypeVar

from msgspec import DecodeError, Raw, ValidationError
from msgspec.json import Decoder

T = TypeVar("T")

MAX_LINE_BYTES = 128 * 1024 * 1024
_HEAD_BYTES = 512


class Oversized:
    """A line past the limit. Only its start is kept, which usually names the request to fail."""

    def __init__(self, head: bytes) -> None:
        self.head = head


class LineSplitter:
    """Only LF ends a line, and a read may stop anywhere. Blank lines are skipped."""

    def __init__(self, limit: int = MAX_LINE_BYTES) -> None:
        self._limit = limit
        self._unfinished = bytearray()
        self._skipping = False

    def feed(self, data: bytes) -> list[bytes | Oversized]:
        *ends, rest = data.split(b"\n")
        lines: list[bytes | Oversized] = []
        for line in ends:
            if self._unfinished or self._skipping or len(line) > self._limit:
                self._hold(line, lines)
                line = bytes(self._unfinished)
                self._unfinished.clear()
                self._skipping = False
            if line and not line.isspace():
                lines.append(line)
        self._hold(rest, lines)
        return lines

    def _hold(self, part: bytes, lines: list[bytes | Oversized]) -> None:
        if self._skipping:
            return
        self._unfinished += part
        if len(self._unfinished) > self._limit:
            # Reported at once: the end of such a line may never come.
            lines.append(Oversized(bytes(self._unfinished[: min(_HEAD_BYTES, self._limit)])))
            self._unfinished.clear()
            self._skipping = True


def decode(decoder: "Decoder[T]", data: bytes | Raw) -> T:
    """Decode JSON, with U+FFFD in place of broken text. Every failure is a `DecodeError`."""
    try:
        try:
            return decoder.decode(data)
        except ValidationError:
            raise
        except (DecodeError, UnicodeError):
            return decoder.decode(_mend_text(bytes(data)))
    except RecursionError:
        raise DecodeError("JSON is nested too deeply") from None


def read_as(shape: type[T], data: bytes | Raw) -> T:
    """Like `decode`. Peers write `null` for an empty object."""
    decoder: Decoder[T] = decoder_for(shape)  # type: ignore[arg-type]
    return decode(decoder, b"{}" if len(data) == 4 and bytes(data) == b"null" else data)


@cache
def decoder_for(shape: Any) -> "Decoder[Any]":
    return Decoder(shape, float_hook=float)  # A model may write 1e999, which would otherwise fail the whole line.


def _mend_text(data: bytes) -> str:
    # Editors written in JavaScript cut strings between the two halves of a surrogate pair.
    whole_or_half = r"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}"
    text = data.decode("utf-8-sig", "replace")
    return re.sub(whole_or_half, lambda escape: escape[1] or "\ufffd", text, flags=re.IGNORECASE)
