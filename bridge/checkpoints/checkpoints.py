"""A session's checkpoints, as the rest of the bridge uses them."""

import asyncio
import logging
import os
import threading
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import anyio

from bridge.checkpoints import apply
from bridge.checkpoints.apply import UndoOutcome
from bridge.checkpoints.coverage import Coverage
from bridge.checkpoints.journal import Earlier, EarlierPrompt, Half
from bridge.checkpoints.others import Others
from bridge.checkpoints.planner import Planner, UndoPlan
from bridge.checkpoints.recorder import Recorder
from bridge.checkpoints.recording import Recording
from bridge.checkpoints.recovery import recover
from bridge.checkpoints.state import MB, Change, blobs_in, combine
from bridge.checkpoints.store import Store
from bridge.checkpoints.words import printable
from bridge.markdown import one_line
from bridge.workspace.git import Git
from bridge.workspace.neighbours import Neighbours

_PRUNE_AFTER_BYTES = 64 * MB
_LULL_S = 0.05
_T = TypeVar("_T")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TurnSummary:
    number: int  # From 1.
    title: str
    entry_id: str | None
    parent_id: str | None
    files: int
    is_recorded: bool  # False if it is from before the thread had checkpoints.
    uncovered: list[str]  # The roots in which its commands ran with no snapshot.


@dataclass(frozen=True)
class OthersChange:
    path: str
    deleted: bool


async def _result(future: "Future[_T]") -> _T:
    """A cancelled caller stops waiting, but the work is still done, in its order."""
    return await asyncio.shield(asyncio.wrap_future(future))


def _log_failure(future: "Future[None]") -> None:
    if error := future.exception():
        log.error("Checkpoints failed", exc_info=error)


class Checkpoints:
    """Owns a session's two worker threads.

    One does all the recording, strictly in the order of the calls here. The other takes the first snapshot and prunes,
    so that only what needs that snapshot waits for it.

    Make it on the event loop; that touches no file. `notice` is called on the loop, once for each text, with Markdown.
    `began_in` gives the path at which the project lay when the session began, and may block.
    """

    def __init__(
        self,
        roots: Sequence[str],
        session_folder: Path,
        store_folder: Path,
        env: Mapping[str, str],
        git: Git,
        neighbours: Neighbours,
        notice: Callable[[str], object],
        began_in: Callable[[], str],
    ) -> None:
        self._began_in = began_in
        self._roots = list(roots)
        self._session_folder = session_folder
        self._store = Store(store_folder)
        self._env = env
        self._git = git
        self._neighbours = neighbours
        self._notice = notice
        self._noticed: set[str] = set()
        self._loop = asyncio.get_running_loop()
        self._closing = threading.Event()
        self._recording = ThreadPoolExecutor(1, "checkpoints")
        self._background = ThreadPoolExecutor(1, "first-snapshot")
        self._first_scan: Future[None] | None = None
        self._look: asyncio.TimerHandle | None = None
        self._others = Others()
        self.is_in_turn = False
        self._bytes_when_pruned = 0

    def begin_turn(self, prompt: str) -> None:
        """Returns at once, as do `place_turn` and `end_turn`. It starts the first snapshot."""
        title, self.is_in_turn = printable(one_line(prompt)), True
        self._later(lambda: self._recorder.begin_turn(title))
        first = self._first_scan
        if first and first.done() and (first.exception() or self._recorder.coverage.worth_trying()):
            self._first_scan = None
        self._first_snapshot()

    def place_turn(self, entry_id: str, parent_id: str | None) -> None:
        """Name the running turn's prompt in the conversation, and the entry that an undo goes back to."""
        self._later(lambda: self._recorder.place_turn(entry_id, parent_id))
        self._look_ahead()

    def end_turn(self) -> None:
        self.is_in_turn = False
        self._later(self._end_turn)

    async def ready(self) -> None:
        """Wait for the first snapshot, which a command needs and a write does not."""
        await _result(self._first_snapshot())

    async def add_root(self, root: str) -> None:
        """A real path. Its first snapshot starts at once."""
        await self.ready()
        await self._run(lambda: self._recorder.add_root(root))
        self._first_scan = None
        self._first_snapshot()

    async def follow(self, running: Sequence[Recording]) -> None:
        """Call it whenever the running work changes. Calls take effect in their order, even if cancelled."""
        if not self._closing.is_set():
            await self._run(lambda: self._recorder.follow(running))
            self._look_ahead()

    def _look_ahead(self) -> None:
        """It is put off until the model has its input, and then takes none of the time that we need for that."""
        if self._look:
            self._look.cancel()
        self._look = self._loop.call_later(_LULL_S, self._later, lambda: self._recorder.look_ahead())

    @property
    def files_read(self) -> int:
        """By all snapshots so far. It does not wait."""
        coverage = self._recorder.coverage if "_recorder" in vars(self) else None
        scanners = {coverage.starting, *coverage.scanners.values()} if coverage else ()
        return sum(scanner.files_read for scanner in scanners if scanner)

    async def look_again(self) -> None:
        """Bring `unheld` up to date."""
        await self.ready()
        await self._run(lambda: self._recorder.look_again())

    @property
    def unheld(self) -> Mapping[str, str]:
        """What an undo could not bring back, with the reasons, as of the latest command's start. It does not wait."""
        return self._recorder.unheld if "_recorder" in vars(self) else {}

    def spell(self, path: str) -> str:
        """A real path as the editor knows it. Like `read`, it is for changes that have been recorded."""
        return self._recorder.coverage.spell(path)

    def read(self, blob: str) -> bytes:
        """It blocks, and raises `OSError` if the copy has been pruned."""
        return self._recorder.objects.read(blob)

    async def has_held(self, path: str, matches: Callable[[bytes], bool]) -> bool:
        """Whether a kept version of the file matches. The path is as the editor spells it."""

        def find() -> bool:
            recorder, spell = self._recorder, self._recorder.coverage.spell
            name = os.path.basename(path)  # Spelling is slow, and an undo may ask about many files.
            named = (change for change in recorder.journal.all_changes() if change.path.endswith(name))
            for blob in blobs_in(change for change in named if spell(change.path) == path):
                with suppress(OSError):  # It may have been pruned.
                    if matches(recorder.objects.read(blob)):
                        return True
            return False

        return await self._run(find)

    async def changes(self, *, last_turn: bool = False) -> list[Change]:
        def collect() -> list[Change]:
            turns = self._recorder.journal.turns
            return combine(change for turn in (turns[-1:] if last_turn else turns) for change in turn.changes)

        return await self._run(collect)

    async def turns(self) -> list[TurnSummary]:
        def summarise() -> list[TurnSummary]:
            summaries = []
            for number, turn in enumerate(self._recorder.journal.turns, 1):
                files = sum(change.is_of_a_file for change in combine(turn.changes))
                uncovered = [self._recorder.coverage.spell(root) for root in (turn.ran.uncovered if turn.ran else ())]
                summaries.append(
                    TurnSummary(number, turn.title, turn.entry_id, turn.parent_id, files, turn.is_recorded, uncovered)
                )
            return summaries

        return await self._run(summarise)

    async def add_earlier(self, prompts: list[EarlierPrompt]) -> None:
        """Put turns that ran without checkpoints, as in rpi's terminal, ahead of the first."""
        await self._run(lambda: self._recorder.journal.add(Earlier(prompts)))

    async def is_cut_short(self) -> bool:
        """Whether an undo or a redo was left midway."""
        return await self._run(lambda: self._recorder.journal.cut_short is not None)

    async def notes_on_undos(self) -> list[str]:
        """For the model, about the undos since the last turn."""
        return await self._run(lambda: [undo.note for undo in self._recorder.journal.undos if undo.note])

    async def changed_by_others(self) -> list[OthersChange]:
        """The agent's files that others have changed. Each change is given once. Never waits for the first snapshot."""

        def find() -> list[OthersChange]:
            news = self._others.news(self._recorder.journal, self._recorder.coverage.roots)
            return [OthersChange(self._recorder.coverage.spell(path), not now) for path, now in sorted(news.items())]

        return await self._run(find)

    async def plan_undo(self, number: int | None = None, only: Half | None = None) -> UndoPlan:
        """To before the turn of this number, or the last. Raises `BridgeError` if there is no such turn."""
        return await self._plan(lambda planner: planner.undo(number, only))

    async def plan_redo(self) -> UndoPlan:
        return await self._plan(Planner.redo)

    async def apply(
        self,
        plan: UndoPlan,
        navigate: Callable[[str | None], Awaitable[object]],
        *,
        leaf_id: str | None,
        leave: Collection[str] = (),
    ) -> UndoOutcome:
        """Restore the files, except those in `leave`, and then have `navigate` move the conversation.

        `leaf_id` is the conversation's last entry now, to which a redo returns. If `navigate` raises, the undo counts
        as cut short, and can be finished or reversed like one that was killed.
        """
        with anyio.CancelScope(shield=True):
            outcome = await self._run(lambda: apply.restore_files(self._recorder, plan, leaf_id, frozenset(leave)))
            if plan.navigates:
                await navigate(plan.navigate_to)
            await self._run(lambda: apply.finish(self._recorder, plan, outcome))
        return outcome

    async def aclose(self) -> None:
        """Call after the session's calls and jobs have ended. A first snapshot that is still running is given up."""
        if self._closing.is_set():
            return
        with anyio.CancelScope(shield=True):
            await self._run(lambda: self._recorder.end_turn() if "_recorder" in vars(self) else None)
            self._closing.set()
            for thread in (self._recording, self._background):  # In this order: the first hands work to the second.
                await _result(thread.submit(lambda: None))
            if "_recorder" in vars(self):
                await self._run(self._recorder.coverage.close)
        self._recording.shutdown(wait=False)
        self._background.shutdown(wait=False)

    @cached_property
    def _recorder(self) -> Recorder:
        """Making it reads the journal, so its first use must be on the recording thread."""
        store, folder = self._store, self._session_folder
        coverage = Coverage(self._roots, store, folder, self._env, self._git, self._tell, self._closing)
        recorder = Recorder(coverage, store, folder, self._neighbours, self._tell)
        recorder.journal.follow_project(self._began_in(), os.path.realpath(self._roots[0]))
        recover(recorder, self._tell)
        return recorder

    def _first_snapshot(self) -> "Future[None]":
        if not self._first_scan:
            made = self._recording.submit(lambda: self._recorder)
            self._first_scan = self._background.submit(
                lambda: made.result().coverage.start(made.result().journal.thread)
            )
        return self._first_scan

    def _tell(self, text: str) -> None:
        if text not in self._noticed and not self._closing.is_set():
            self._noticed.add(text)
            with suppress(RuntimeError):  # The loop has ended.
                self._loop.call_soon_threadsafe(self._notice, text)

    async def _run(self, work: Callable[[], _T]) -> _T:
        return await _result(self._recording.submit(work))

    def _later(self, work: Callable[[], None]) -> None:
        if not self._closing.is_set():
            self._recording.submit(work).add_done_callback(_log_failure)

    async def _plan(self, make: Callable[[Planner], UndoPlan]) -> UndoPlan:
        def plan() -> UndoPlan:
            with self._recorder.leased():
                return make(Planner(self._recorder.journal, self._recorder.objects, self._recorder.coverage))

        return await self._run(plan)

    def _end_turn(self) -> None:
        recorder = self._recorder
        recorder.end_turn()
        added = sum(scanner.objects.bytes_added for scanner in recorder.coverage.scanners.values())
        added += recorder.objects.bytes_added
        if added and (added - self._bytes_when_pruned > _PRUNE_AFTER_BYTES or self._store.is_prune_due()):
            self._bytes_when_pruned = added
            self._background.submit(self._prune)

    def _prune(self) -> None:
        try:
            self._store.prune()
        except OSError as error:
            log.warning("The store of checkpoints could not be pruned: %s", error)
