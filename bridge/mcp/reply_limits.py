"""Holding the model's reply to the limits of a server's request. rpi takes neither limit for one request."""

from collections.abc import Sequence
from typing import Literal

from bridge.rpi.content import cut_to_bytes

StopReason = Literal["endTurn", "maxTokens", "stopSequence"]

_BYTES_PER_TOKEN = 4


def estimate_tokens(text: str) -> float:
    """The estimates of a reply's pieces add up to that of the whole, so a stream can be counted as it comes."""
    return len(text.encode(errors="replace")) / _BYTES_PER_TOKEN


def cut_reply(text: str, reason: StopReason, max_tokens: int, stop_sequences: Sequence[str]) -> tuple[str, StopReason]:
    """The reply up to the first limit that it meets, and why it ends there."""
    if stops := [text.index(sequence) for sequence in stop_sequences if sequence and sequence in text]:
        text, reason = text[: min(stops)], "stopSequence"
    if estimate_tokens(text) > max_tokens:
        return cut_to_bytes(text, max_tokens * _BYTES_PER_TOKEN), "maxTokens"
    return text, reason
