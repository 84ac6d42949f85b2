"""Text and thinking, each sent exactly once."""

from bridge.conversation.items import Aside, Chunk, Item, Speaker
from bridge.rpi.messages import MessageBlock

SPEAKERS: dict[str, Speaker] = {
    "text": "model",
    "text_delta": "model",
    "thinking": "thought",
    "thinking_delta": "thought",
}
_GAP = "rpi lost part of the stream above. The text goes on from the last place that was right."


class Streams:
    """What has been sent of each block whose message has not ended."""

    def __init__(self) -> None:
        self._sent: dict[tuple[str, int], tuple[Speaker, list[str]]] = {}

    def add(self, message_id: str, index: int, kind: str, text: str) -> list[Item]:
        speaker, parts = self._sent.setdefault((message_id, index), (SPEAKERS[kind], []))
        parts.append(text)
        return [Chunk(speaker, message_id, text)] if text else []

    def finish(self, message_id: str, index: int, block: MessageBlock) -> list[Item]:
        """Whatever the deltas missed."""
        speaker, parts = self._sent.pop((message_id, index), (SPEAKERS[block.type], []))
        whole, sent = block.text or block.thinking, "".join(parts)
        if whole.startswith(sent):
            return [Chunk(speaker, message_id, whole[len(sent) :])] if len(whole) > len(sent) else []
        if sent.startswith(whole) or sent.strip() == whole.strip():  # The provider trimmed its final text.
            return []
        agreed = next(place for place, (ours, true) in enumerate(zip(sent, whole, strict=False)) if ours != true)
        line_start = whole.rfind("\n", 0, agreed) + 1
        rest_id = f"{message_id}-{index}-rest"
        return [Aside(f"{rest_id}-note", _GAP), Chunk(speaker, rest_id, whole[line_start:])]

    def so_far(self) -> list[Item]:
        return [Chunk(speaker, message_id, "".join(parts)) for (message_id, _), (speaker, parts) in self._sent.items()]

    def clear(self) -> None:
        self._sent.clear()
