"""What a compaction takes from a model's context, and the bridge can give it again."""

from msgspec import Struct

from bridge.conversation.items import Plan


class Memory(Struct):
    plan: Plan | None = None
    instructions: set[str] = set()  # The files of sub-folders' instructions that the context holds.
    is_compacted: bool = False  # The model has been told nothing since a compaction.

    def compacted(self) -> None:
        self.instructions.clear()
        self.is_compacted = True
