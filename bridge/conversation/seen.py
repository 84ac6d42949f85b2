"""Which messages a thread has shown. Only the latest are kept, so that memory does not grow with a session."""

from collections.abc import Callable

_KEPT = 32  # More than the attempts of one retried reply, which rpi does not store.


class Seen:
    def __init__(self) -> None:
        self._ids: dict[str, None] = {}
        self._has_forgotten = False

    def __contains__(self, message_id: object) -> bool:
        return message_id in self._ids

    def add(self, message_id: str) -> None:
        self._ids[message_id] = None

    def forget_old(self) -> None:
        for old in list(self._ids)[:-_KEPT]:
            del self._ids[old]
            self._has_forgotten = True

    def missing(self) -> Callable[[str], bool]:
        """A test to put to the ids of a history, oldest first: was this message never shown?"""
        is_recent = not self._has_forgotten

        def is_missing(message_id: str) -> bool:
            nonlocal is_recent
            is_recent = is_recent or message_id in self._ids
            return is_recent and message_id not in self._ids

        return is_missing
