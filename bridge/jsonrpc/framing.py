"""Bytes to lines, and lines to values."""

import re
from collections.abc import Iterator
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
        self._unfinished: list[bytes] = []
        self._unfinished_bytes = 0
        self._skipping = False

    def feed(self, data: bytes) -> Iterator[bytes | Oversized]:
        """One line at a time, so that a thousand of them can use the same memory in turn. Take them all."""
        start = 0
        while (end := data.find(b"\n", start)) >= 0:  # On long lines, `split` takes ten times as long.
            line, start = data[start:end], end + 1
            if self._unfinished or self._skipping or len(line) > self._limit:
                yield from self._hold(line)
                line, self._skipping = self._release(), False
            if line and not line.isspace():
                yield line
        yield from self._hold(data[start:])

    def _hold(self, part: bytes) -> Iterator[Oversized]:
        if self._skipping or not part:
            return
        self._unfinished.append(part)
        self._unfinished_bytes += len(part)
        if self._unfinished_bytes > self._limit:
            # Reported at once: the end of such a line may never come.
            self._skipping = True
            yield Oversized(self._release()[: min(_HEAD_BYTES, self._limit)])

    def _release(self) -> bytes:
        parts, self._unfinished, self._unfinished_bytes = self._unfinished, [], 0
        return b"".join(parts)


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


def sendable(text: str) -> str:
    """A file's name or a variable can hold bytes that are not UTF-8, which JSON cannot carry."""
    return text.encode(errors="replace").decode()


def _mend_text(data: bytes) -> str:
    # Editors written in JavaScript cut strings between the two halves of a surrogate pair.
    whole_or_half = r"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}"
    text = data.decode("utf-8-sig", "replace")
    return re.sub(whole_or_half, lambda escape: escape[1] or "\ufffd", text, flags=re.IGNORECASE)
