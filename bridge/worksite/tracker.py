"""Keeping the checkpoints, the sandbox and other threads informed of each piece of work that may change files."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace

import anyio
from anyio.to_thread import run_sync

from bridge.checkpoints.checkpoints import Checkpoints
from bridge.checkpoints.coverage import few_enough
from bridge.checkpoints.recording import CommandRecording, Recording, WriteRecording
from bridge.conversation.file_change import FileChange
from bridge.sandbox.hard_links import give_own_copy
from bridge.tools.running import Owner, RunningWork, Work
from bridge.worksite import diffs
from bridge.worksite.confinement import Confinement
from bridge.worksite.jobs import Job
from bridge.workspace import tool_made
from bridge.workspace.neighbours import STILL, Neighbours

_PROGRESS_S = 1
_LINKED = "it also has a name outside the workspace"


class Tracker:
    """Owns the `recording` of each piece of running work."""

    def __init__(
        self, running: RunningWork, checkpoints: Checkpoints, confinement: Confinement, neighbours: Neighbours
    ) -> None:
        self._running = running
        self._checkpoints = checkpoints
        self._confinement = confinement
        self._neighbours = neighbours

    def unheld(self) -> dict[str, str]:
        """What an undo could not bring back, with the reasons."""
        return few_enough({**dict.fromkeys(self._confinement.linked, _LINKED), **self._checkpoints.unheld})

    async def record(self, work: Work, recording: Recording | None) -> None:
        """Takes a snapshot. What changes after it goes to that recording."""
        work.recording = recording
        await self._checkpoints.follow([each.recording for each in self._running if each.recording])

    async def end_recording(self, work: Work) -> None:
        if work.recording:
            await self.record(work, None)

    async def _diffs_of(self, recording: CommandRecording) -> list[FileChange]:
        return await run_sync(diffs.for_card, recording.changes, self._checkpoints) if recording.changes else []

    # Commands.

    async def snapshot_before(self, job: Job) -> Mapping[str, str]:
        """Gives what an undo could not bring back, if the sandbox is to keep that from the command."""
        if not job.changes_files:
            return {}
        with self._showing_progress(job):
            await self._checkpoints.ready()
            if writes_confined := bool(job.access and job.access.writes_workspace):
                await self._confinement.part_from_stores()
            recording = CommandRecording(job.request.command, bool(job.access), writes_git=not writes_confined)
            await self.record(job, recording)
        return self.unheld() if writes_confined else {}

    async def snapshot_after(self, job: Job) -> None:
        """Its call is shown what it has changed. If it goes on as a job, it gets a new recording."""
        if isinstance(ended := job.recording, CommandRecording):
            with self._showing_progress(job, lead="\n"):
                await self.record(job, replace(ended, is_job=True, changes=[]) if job.number else None)
            job.call.changed(await self._diffs_of(ended))

    @contextmanager
    def _showing_progress(self, job: Job, lead: str = "") -> Iterator[None]:
        """In the command's terminal, once a snapshot has taken a second. The model does not see it."""
        loop, start = asyncio.get_running_loop(), self._checkpoints.files_read

        timer: asyncio.TimerHandle

        def show() -> None:
            nonlocal timer, lead
            job.call.show_output(f"{lead}Saving a checkpoint: {self._checkpoints.files_read - start:,} files read")
            timer, lead = loop.call_later(_PROGRESS_S / 4, show), "\r"

        timer = loop.call_later(_PROGRESS_S, show)
        try:
            yield
        finally:
            timer.cancel()
            if lead == "\r":
                job.call.show_output("\n")

    # All other work.

    @asynccontextmanager
    async def writing(self, owner: Owner, path: str, unsaved: bytes | None) -> AsyncIterator[None]:
        """Around an approved `write` or `edit` of this real path. No other may change that file meanwhile."""
        await self._running.changed.until(lambda: not any(path in work.approved for work in self._running))
        async with self.doing(work := Work(owner=owner, approved=(path,))):
            await run_sync(self._part_from_store, path)
            await self.record(work, WriteRecording(path, unsaved))
            yield

    @asynccontextmanager
    async def changing_files(self, work: Work, title: str, shown: list[FileChange]) -> AsyncIterator[None]:
        """Around any other work that can change files. `shown` gets the changes, even after a cancel."""
        await self._checkpoints.ready()
        recording = CommandRecording(title)
        try:
            async with self.doing(work):
                await self.record(work, recording)
                yield
        finally:
            with anyio.CancelScope(shield=True):
                shown += await self._diffs_of(recording)

    @asynccontextmanager
    async def doing(self, work: Work, *, known_guarded: bool = False) -> AsyncIterator[None]:
        """Lists the work. No confined command then gets at its approved files, or is taken for their maker."""
        with self._running.listing(work):
            try:
                await self._confinement.make_way(work.approved, known_guarded=known_guarded)
                await self._report_approved(work, STILL)
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    await self.end_recording(work)
                    await self._report_approved(work, time.time())

    async def _report_approved(self, work: Work, until: float) -> None:
        if work.approved:
            await run_sync(self._neighbours.report_approved, work.approved, until)

    def _part_from_store(self, path: str) -> None:
        """A change of a package's file must not reach the store that it is linked from."""
        with suppress(OSError):
            if os.lstat(path).st_nlink > 1 and tool_made.lies_in_one(path, self._neighbours.own.roots):
                give_own_copy(path)
