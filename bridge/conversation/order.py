"""The order in which a reply is shown.

An editor puts an approval's buttons under its tool call, so anything shown later pushes them out of sight. What follows
a call in the model's reply is therefore kept back until that call has been decided.
"""

from collections import deque
from collections.abc import Iterable

from bridge.conversation.items import Item, Printed
from bridge.conversation.tool_call import ToolCall


class ReplyOrder:
    """Owns what is kept back, and knows which calls the editor has been shown."""

    def __init__(self) -> None:
        self._kept: deque[Item] = deque()
        self._is_shown: dict[ToolCall, bool] = {}  # For each call that is shown or kept back.
        self._last_shown: ToolCall | None = None

    def arrange(self, items: Iterable[Item]) -> list[Item]:
        """What can be shown now, of these and of what was kept back."""
        now: list[Item] = []
        for item in items:
            if isinstance(item, Printed) or (isinstance(item, ToolCall) and self._is_shown.get(item)):
                now.append(item)
            elif isinstance(item, ToolCall):
                if item not in self._is_shown:
                    self._kept.append(item)
                    self._is_shown[item] = False
                # A call that is being decided or run must be shown, and so must all that comes before it.
                while item.state in ("held", "running") and not self._is_shown[item]:
                    now.append(self._release())
            else:
                self._kept.append(item)
            while self._kept and not self._is_blocked():
                now.append(self._release())
        return now

    def has_shown(self, call: ToolCall) -> bool:
        return self._is_shown.get(call, False)

    def forget(self) -> None:
        """At the end of a turn, when every call has ended and so nothing is kept back."""
        self._is_shown.clear()
        self._last_shown = None

    def _is_blocked(self) -> bool:
        first = self._kept[0]
        # An editor may label a terminal once, from its first title, so a command waits until it is whole.
        if isinstance(first, ToolCall) and first.is_command and first.state == "streaming":
            return True
        return self._last_shown is not None and not self._last_shown.has_reached("running")

    def _release(self) -> Item:
        item = self._kept.popleft()
        if isinstance(item, ToolCall):
            self._is_shown[item], self._last_shown = True, item
        return item
