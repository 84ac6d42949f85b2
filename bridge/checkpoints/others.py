"""What others have done to the agent's files since it left them. It blocks."""

from collections.abc import Sequence
from contextlib import suppress

from bridge.checkpoints.journal import Journal, Told
from bridge.checkpoints.objects import blob_id
from bridge.checkpoints.state import Sight, State, is_folder, look
from bridge.workspace.paths import as_on_disk


class Others:
    """Owns how each of those files last looked, so that an unchanged one is not read again for each prompt."""

    def __init__(self) -> None:
        self._sights: dict[str, Sight] = {}

    def news(self, journal: Journal, roots: Sequence[str]) -> dict[str, State | None]:
        """The files that differ from what the model last knew. From now on it counts as knowing."""
        known = {change.path: change.after for turn in journal.turns for change in turn.changes}
        news: dict[str, State | None] = {}
        for path, left in known.items():
            if not is_folder(left) and not (left and left.unkept):
                sight = self._sights[path] = look(path, blob_id, self._sights.get(path))
                if sight.state == journal.told.get(path, left):
                    continue
                # A name that the agent has removed may now find a folder, or a file that is spelt another way.
                if left or not (is_folder(sight.state) or (sight.state and as_on_disk(path, roots) != path)):
                    news[path] = sight.state
        if news:
            journal.add(Told(news))
            with suppress(OSError):  # At worst the model hears it again after a restart.
                journal.flush()
        return news
