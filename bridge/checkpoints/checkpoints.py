"""A session's checkpoints, as the rest of the bridge uses them."""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import anyio

from bridge.checkpoints import apply, diffs
from bridge.checkpoints.apply import Outcome
from bridge.checkpoints.calls import Command, Write
from bridge.checkpoints.coverage import Coverage
from bridge.checkpoints.diffs import Diff
from bridge.checkpoints.journal import Earlier, Prompt
from bridge.checkpoints.others import Others
from bridge.checkpoints.planner import Plan, Planner
from bridge.checkpoints.recorder import Recorder
from bridge.checkpoints.recovery import recover
from bridge.checkpoints.state import MB, blobs_in, combine
from bridge.checkpoints.store import Store
from bridge.checkpoints.words import printable
from bridge.markdown import one_line
from bridge.workspace.named_paths import NO_PATHS, NamedPaths

_PRUNE_AFTER_BYTES = 64 * MB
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
        notice: Callable[[str], object],
        began_in: Callable[[], str],
    ) -> None:
        self._began_in = began_in
        self._roots = list(roots)
        self._session_folder = session_folder
        self._store = Store(store_folder)
        self._env = env
        self._notice = notice
        self._noticed: set[str] = set()
        self._loop = asyncio.get_running_loop()
        self._closing = threading.Event()
        self._recording = ThreadPoolExecutor(1, "checkpoints")
        self._background = ThreadPoolExecutor(1, "first-snapshot")
        self._first_scan: Future[None] | None = None
        self._others = Others()
        self._bytes_when_pruned = 0

    def begin_turn(self, prompt: str) -> None:
        """Returns at once, as do `place_turn` and `end_turn`. It starts the first snapshot."""
        title = printable(one_line(prompt))
        self._later(lambda: self._recorder.begin_turn(title))
        first = self._first_scan
        if first and first.done() and (first.exception() or self._recorder.coverage.worth_trying()):
            self._first_scan = None
        self._first_snapshot()

    def place_turn(self, entry_id: str, parent_id: str | None) -> None:
        """Name the running turn's prompt in the conversation, and the entry that an undo goes back to."""
        self._later(lambda: self._recorder.place_turn(entry_id, parent_id))

    def end_turn(self) -> None:
        self._later(self._end_turn)

    @asynccontextmanager
    async def command(self, text: str, named: NamedPaths = NO_PATHS) -> AsyncIterator[Diff]:
        """Around a command that can change files. The `Diff` is filled when the block ends, even by a cancel."""
        command, shown = Command(text, named), Diff()

        def end() -> None:
            self._recorder.end_command(command)
            made = diffs.diff(command.changes, self._recorder.objects, self._recorder.coverage.spell, diffs.FOR_COMMAND)
            shown.files, shown.more = made.files, made.more

        await _result(self._first_snapshot())
        async with self._between(lambda: self._recorder.begin_command(command), end):
            yield shown

    @asynccontextmanager
    async def job(self, text: str, named: NamedPaths = NO_PATHS) -> AsyncIterator[None]:
        """Around the life of a background job. What changes during turns meanwhile is the agent's, with a doubt."""
        await _result(self._first_snapshot())
        command = Command(text, named)
        async with self._between(lambda: self._recorder.begin_job(command), lambda: self._recorder.end_job()):
            yield

    @asynccontextmanager
    async def writing(self, path: str, unsaved: bytes | None = None) -> AsyncIterator[None]:
        """Around a `write` or `edit` of this absolute path, and the making of its folders. Needs no snapshot.

        `unsaved` is the file as the editor would save it, if the editor holds unsaved text that the call replaces.
        """
        write = Write(path, unsaved)
        async with self._between(lambda: self._recorder.begin_write(write), lambda: self._recorder.end_write(write)):
            yield

    async def covers(self) -> bool:
        """Whether snapshots cover every root. Waits for the first."""
        await _result(self._first_snapshot())
        return await self._run(lambda: self._recorder.coverage.is_whole())

    def holds(self, *paths: str) -> bool:
        """Whether deleting these files or whole folders could be undone. Blocks for a snapshot: call it on a thread."""
        self._first_snapshot().result()
        return self._recording.submit(lambda: self._recorder.holds(paths)).result()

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

    async def diff(self, *, last_turn: bool = False) -> Diff:
        def make() -> Diff:
            turns = self._recorder.journal.turns
            changes = (change for turn in (turns[-1:] if last_turn else turns) for change in turn.changes)
            return diffs.diff(changes, self._recorder.objects, self._recorder.coverage.spell, diffs.FOR_THREAD)

        return await self._run(make)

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

    async def add_earlier(self, prompts: list[Prompt]) -> None:
        """Put turns that ran without checkpoints, as in rpi's terminal, ahead of the first."""
        await self._run(lambda: self._recorder.journal.add(Earlier(prompts)))

    async def is_cut_short(self) -> bool:
        """Whether an undo or a redo was left midway."""
        return await self._run(lambda: self._recorder.journal.cut_short is not None)

    async def changed_by_others(self) -> list[OthersChange]:
        """The agent's files that others have changed. Each change is given once. Never waits for the first snapshot."""

        def find() -> list[OthersChange]:
            news = self._others.news(self._recorder.journal)
            return [OthersChange(self._recorder.coverage.spell(path), not now) for path, now in sorted(news.items())]

        return await self._run(find)

    async def plan_undo(self, number: int | None = None) -> Plan:
        """To before the turn of this number, or the last. Raises `BridgeError` if there is no such turn."""
        return await self._plan(lambda planner: planner.undo(number))

    async def plan_redo(self) -> Plan:
        return await self._plan(Planner.redo)

    async def apply(
        self,
        plan: Plan,
        navigate: Callable[[str | None], Awaitable[object]],
        *,
        leaf_id: str | None,
        leave: Collection[str] = (),
    ) -> Outcome:
        """Restore the files, except those in `leave`, and then have `navigate` move the conversation.

        `leaf_id` is the conversation's last entry now, to which a redo returns. If `navigate` raises, the undo counts
        as cut short, and can be finished or reversed like one that was killed.
        """
        with anyio.CancelScope(shield=True):
            outcome = await self._run(lambda: apply.restore_files(self._recorder, plan, leaf_id, frozenset(leave)))
            if plan.navigates:
                await navigate(plan.navigate_to)
            await self._run(lambda: apply.finish(self._recorder, plan))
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
        self._recording.shutdown(wait=False)
        self._background.shutdown(wait=False)

    @cached_property
    def _recorder(self) -> Recorder:
        """Making it reads the journal, so its first use must be on the recording thread."""
        coverage = Coverage(self._roots, self._store, self._session_folder, self._env, self._tell, self._closing)
        recorder = Recorder(coverage, self._store, self._session_folder, self._tell)
        recorder.journal.follow_project(self._began_in(), os.path.realpath(self._roots[0]))
        recover(recorder, self._store, self._tell)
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

    @asynccontextmanager
    async def _between(self, begin: Callable[[], None], end: Callable[[], None]) -> AsyncIterator[None]:
        try:
            await self._run(begin)
            yield
        finally:
            if not self._closing.is_set():
                with anyio.CancelScope(shield=True):
                    await self._run(end)

    async def _plan(self, make: Callable[[Planner], Plan]) -> Plan:
        def plan() -> Plan:
            with self._recorder.leased():
                coverage = self._recorder.coverage
                return make(Planner(self._recorder.journal, self._recorder.objects, coverage.roots, coverage.spell))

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
