"""Text and thinking, each sent exactly once."""

from bridge.acp.updates import Chunk, MessageChunk, Text, ThoughtChunk, Update
from bridge.rpi.messages import Block
from bridge.translate.notices import aside

CHUNKS: dict[str, type[Chunk]] = {
    "text": MessageChunk,
    "text_delta": MessageChunk,
    "thinking": ThoughtChunk,
    "thinking_delta": ThoughtChunk,
}
_GAP = "rpi lost part of the stream above. The text goes on from the last place that was right."


class Streams:
    """What has been sent of each block whose message has not ended."""

    def __init__(self) -> None:
        self._sent: dict[tuple[str, int], tuple[type[Chunk], list[str]]] = {}

    def add(self, message_id: str, index: int, kind: str, text: str) -> list[Update]:
        chunk, parts = self._sent.setdefault((message_id, index), (CHUNKS[kind], []))
        parts.append(text)
        return [chunk(Text(text), message_id)] if text else []

    def finish(self, message_id: str, index: int, block: Block) -> list[Update]:
        """Whatever the deltas missed."""
        chunk, parts = self._sent.pop((message_id, index), (CHUNKS[block.type], []))
        whole, sent = block.text or block.thinking, "".join(parts)
        if whole.startswith(sent):
            return [chunk(Text(whole[len(sent) :]), message_id)] if len(whole) > len(sent) else []
        if sent.startswith(whole) or sent.strip() == whole.strip():  # The provider trimmed its final text.
            return []
        agreed = next(place for place, (ours, true) in enumerate(zip(sent, whole, strict=False)) if ours != true)
        line_start = whole.rfind("\n", 0, agreed) + 1
        rest_id = f"{message_id}-{index}-rest"
        return [aside(_GAP, f"{rest_id}-note"), chunk(Text(whole[line_start:]), rest_id)]

    def so_far(self) -> list[Update]:
        return [chunk(Text("".join(parts)), message_id) for (message_id, _), (chunk, parts) in self._sent.items()]

    def clear(self) -> None:
        self._sent.clear()
