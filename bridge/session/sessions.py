"""The open sessions of one connection, and the methods that open and end them."""

import logging
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup, TaskStatus

from bridge.acp.editor import Editor
from bridge.config import Config
from bridge.editor.client import Client
from bridge.errors import unknown_session
from bridge.jsonrpc.peer import Peer
from bridge.session.builtin_commands import clean_title, rename
from bridge.session.context import Context
from bridge.session.session import Session
from bridge.session.setup import Setup
from bridge.store.folder import SessionFolder, set_saved_title
from bridge.store.fork import copy_if_from_terminal, fork_saved
from bridge.store.removal import delete_saved, sweep
from bridge.store.saved import check_cwd

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Open:
    session: Session
    scope: anyio.CancelScope
    ended: anyio.Event


class Sessions:
    def __init__(self, config: Config, peer: Peer, client: Client, tasks: TaskGroup) -> None:
        self._config = config
        self._root: Path = config.session_dir
        self._peer = peer
        self._client = client
        self._tasks = tasks
        self._open: dict[str, _Open] = {}
        self._swept = False
        self._changing: dict[str, anyio.Event] = {}

    def all(self) -> list[Session]:
        return [each.session for each in self._open.values()]

    def get(self, session_id: str) -> Session:
        if session_id not in self._open:
            raise unknown_session(session_id, "open")
        return self._open[session_id].session

    def cancel(self, session_id: str) -> None:
        if session_id in self._open:
            self.get(session_id).prompts.cancel()

    async def new(self, setup: Setup) -> dict[str, object]:
        return await self._create(await SessionFolder.create(self._root, setup.cwd), setup, is_new=True)

    async def fork(self, source_id: str, setup: Setup) -> dict[str, object]:
        async with self._alone_with(source_id):
            session_id = await fork_saved(self._config, source_id, setup.cwd)
        return await self._create(await SessionFolder.open(self._root, session_id, setup.cwd), setup, is_new=False)

    async def reopen(self, session_id: str, setup: Setup, *, show_history: bool) -> dict[str, object]:
        async with self._alone_with(session_id):
            if session_id not in self._open:
                await copy_if_from_terminal(self._config, session_id, setup.cwd)
                folder = await SessionFolder.open(self._root, session_id, setup.cwd)
                return await self._start(folder, setup, show_history=show_history)
            session = self.get(session_id)
            check_cwd(session.context.store.saved(), setup.cwd)
            session.context.setup = replace(setup, cwd=session.context.setup.cwd)
            return await session.open(show_history=show_history)

    async def close(self, session_id: str) -> None:
        async with self._alone_with(session_id):
            await self._end(self._open.pop(session_id, None))

    async def delete(self, session_id: str) -> None:
        async with self._alone_with(session_id):
            await self._end(self._open.pop(session_id, None))
            await anyio.to_thread.run_sync(delete_saved, self._root, session_id)

    async def set_title(self, session_id: str, title: str) -> str:
        title = clean_title(title)
        async with self._alone_with(session_id):
            if session_id in self._open:
                rename(self.get(session_id).context, title)
            else:
                await anyio.to_thread.run_sync(set_saved_title, self._root, session_id, title)
        return title

    @asynccontextmanager
    async def _alone_with(self, session_id: str) -> AsyncIterator[None]:
        """One session is opened or ended by one request at a time. Other sessions do not wait."""
        while other := self._changing.get(session_id):
            await other.wait()
        self._changing[session_id] = anyio.Event()
        try:
            yield
        finally:
            self._changing.pop(session_id).set()

    async def _create(self, folder: SessionFolder, setup: Setup, *, is_new: bool) -> dict[str, object]:
        try:
            return {"sessionId": folder.id} | await self._start(folder, setup, is_new=is_new)
        except BaseException:
            shutil.rmtree(folder.path, ignore_errors=True)
            raise

    async def _start(
        self,
        folder: SessionFolder,
        setup: Setup,
        *,
        is_new: bool = False,
        show_history: bool = False,
    ) -> dict[str, object]:
        session_id = folder.id
        context = Context(folder, self._config, Editor(self._peer, self._client, session_id), setup)
        opened: _Open = await self._tasks.start(self._own, context, is_new)
        try:
            state = await opened.session.open(show_history=show_history)
        except BaseException:
            await self._end(opened)
            raise
        self._open[session_id] = opened
        if not self._swept:
            self._swept = True
            self._tasks.start_soon(self._sweep)
        return state

    async def _sweep(self) -> None:
        await anyio.sleep(1)  # The editor is busy with the new session.
        await anyio.to_thread.run_sync(sweep, self._root, abandon_on_cancel=True)

    async def _own(self, context: Context, is_new: bool, *, task_status: TaskStatus[_Open]) -> None:
        """Everything that a session starts is a task of this group, and ends with it."""
        ended = anyio.Event()
        try:
            async with anyio.create_task_group() as tasks:
                task_status.started(_Open(Session(context, tasks, is_new=is_new), tasks.cancel_scope, ended))
                await anyio.sleep_forever()
        except Exception:  # A bug costs one session, which the editor can load again.
            log.exception("session %s failed", context.id)
            self._open.pop(context.id, None)
        finally:
            context.store.close()
            ended.set()

    async def _end(self, opened: _Open | None) -> None:
        if opened:
            with anyio.CancelScope(shield=True):
                opened.session.prompts.cancel()
                await opened.session.prompts.all_ended()
                opened.scope.cancel()
                await opened.ended.wait()
