"""A server's request for a model reply, and its limits. We apply those, because rpi takes none for one request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bridge.rpi.content import Part, cut_to_bytes

SampleStopReason = Literal["endTurn", "maxTokens", "stopSequence"]

_BYTES_PER_TOKEN = 4


@dataclass(frozen=True)
class SampleRequest:
    server: str
    system_prompt: str
    messages: list[tuple[Literal["user", "assistant"], Part]]
    max_tokens: int  # The model is stopped once `estimate_tokens` passes this, and `cut_reply` drops the excess.


@dataclass(frozen=True)
class Sample:
    text: str
    model: str
    stop_reason: SampleStopReason = "endTurn"  # `maxTokens` if the session or the provider cut the reply short.


def estimate_tokens(text: str) -> float:
    """The estimates of a reply's pieces add up to that of the whole, so a stream can be counted as it comes."""
    return len(text.encode(errors="replace")) / _BYTES_PER_TOKEN


def cut_reply(
    text: str, reason: SampleStopReason, max_tokens: int, stop_sequences: Sequence[str]
) -> tuple[str, SampleStopReason]:
    """The reply up to the first limit that it meets, and why it ends there."""
    if stops := [text.index(sequence) for sequence in stop_sequences if sequence and sequence in text]:
        text, reason = text[: min(stops)], "stopSequence"
    if estimate_tokens(text) > max_tokens:
        return cut_to_bytes(text, max_tokens * _BYTES_PER_TOKEN), "maxTokens"
    return text, reason
