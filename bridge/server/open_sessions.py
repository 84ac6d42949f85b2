"""The open sessions of one connection, and the methods that open and end them."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

import anyio
from anyio.abc import TaskGroup, TaskStatus
from anyio.to_thread import run_sync
from msgspec.structs import replace

from bridge.config import Config
from bridge.editor.acp_v1 import AcpEditor
from bridge.editor.client import Client
from bridge.editor.config_options import session_state
from bridge.errors import BridgeError, unknown_session
from bridge.host.tasks import Signal
from bridge.jsonrpc.peer import Peer
from bridge.rpi.failures import as_bridge_error
from bridge.server import saved_sessions
from bridge.session.session import Session
from bridge.session.setup import Setup
from bridge.store import handover
from bridge.store.folder import SessionFolder, set_saved_title
from bridge.store.record import clean_title
from bridge.store.saved import check_cwd

T = TypeVar("T")
SessionState = dict[str, object]

_SWEEP_AFTER_S = 1  # Until then the editor is busy with the new session.


async def _check_exists(cwd: str) -> None:
    if not await run_sync(os.path.isdir, cwd):
        raise BridgeError("invalid_cwd", f"cwd must be a folder that exists, and {cwd} is not.")


class _Open:
    """Owns an open session's lifetime, and the requests that are working on it."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.failure: BridgeError | None = None  # What the session died of. It is known once it has ended.
        self.ended = anyio.Event()
        self._requests: set[anyio.CancelScope] = set()
        self._request_ended = Signal()

    async def serve(self, work: Callable[[Session], Awaitable[T]]) -> T:
        if not self._is_ending:
            with anyio.CancelScope() as request:
                self._requests.add(request)
                try:
                    return await work(self.session)
                finally:
                    self._requests.remove(request)
                    self._request_ended.fire()
        if self._is_ending:
            await self.ended.wait()
        raise self.failure or unknown_session(self.session.folder.id, "open")

    async def end(self) -> None:
        """Turns and requests end first, because rpi must still be there for what they cannot leave half done."""
        with anyio.CancelScope(shield=True):
            self.session.turns.cancel()
            await self.session.turns.all_ended()
            self.cancel_requests()
            await self._request_ended.until(lambda: not self._requests)
            self.session.tasks.cancel_scope.cancel()
            await self.ended.wait()

    def cancel_requests(self) -> None:
        for request in self._requests:
            request.cancel()

    @property
    def _is_ending(self) -> bool:
        return self.session.tasks.cancel_scope.cancel_called


class Sessions:
    """Owns each open session's task group. Everything that a session starts is a task of it, and ends with it."""

    def __init__(self, config: Config, peer: Peer, client: Client, tasks: TaskGroup) -> None:
        self._config = config
        self._root = config.session_dir
        self._peer = peer
        self._client = client
        self._tasks = tasks
        self._open: dict[str, _Open] = {}
        self._died: dict[str, BridgeError] = {}
        self._changing: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()
        self._has_swept = False

    def all(self) -> list[Session]:
        return [each.session for each in self._open.values()]

    def get(self, session_id: str) -> Session:
        return self._find(session_id).session

    async def serve(self, session_id: str, work: Callable[[Session], Awaitable[T]]) -> T:
        """Run a request. If the session ends under it, it fails with the reason."""
        return await self._find(session_id).serve(work)

    def cancel(self, session_id: str) -> None:
        if session_id in self._open:
            self.get(session_id).turns.cancel()

    async def new(self, setup: Setup) -> SessionState:
        await _check_exists(setup.cwd)
        folder = await SessionFolder.create(self._root, setup.cwd)
        async with self._deleting_on_failure(folder.id):
            return {"sessionId": folder.id} | await self._start(folder, setup, is_new=True)

    async def fork(self, source_id: str, setup: Setup, before_prompt: str | None) -> SessionState:
        async with self._alone_with(source_id):
            await _check_exists(setup.cwd)
            session_id = await saved_sessions.fork(self._config, source_id, setup.cwd)
        async with self._deleting_on_failure(session_id):
            await saved_sessions.copy_checkpoints(self._config, source_id, session_id, setup.cwd, before_prompt)
            folder = await SessionFolder.open(self._root, session_id, setup.cwd)
            return {"sessionId": session_id} | await self._start(folder, setup, before_prompt=before_prompt)

    async def reopen(self, session_id: str, setup: Setup, *, show_history: bool) -> SessionState:
        async with self._alone_with(session_id):
            await _check_exists(setup.cwd)
            saved = await saved_sessions.find(self._config, session_id, setup.cwd)
            elsewhere = None
            try:
                await run_sync(check_cwd, saved, setup.cwd)
            except BridgeError:
                if not self._client.habits.mixes_projects:
                    raise
                elsewhere = saved.opening.cwd
                setup = replace(setup, cwd=elsewhere, additional=())
            if session_id in self._open:
                options = await self.serve(session_id, lambda session: session.open(setup, show_history=show_history))
                state = session_state(options)
            else:
                await handover.claim(self._root, session_id)
                folder = await SessionFolder.open(self._root, session_id, setup.cwd)
                state = await self._start(folder, setup, show_history=show_history)
            if elsewhere and show_history:
                self.get(session_id).editor.remark(
                    f"This thread belongs to another project, {elsewhere}. If you go on here, it reads and changes the "
                    "files there. To work on this window's project, start a new thread."
                )
            return state

    async def close(self, session_id: str) -> None:
        async with self._alone_with(session_id):
            await self._end(session_id)

    async def delete(self, session_id: str) -> None:
        async with self._alone_with(session_id):
            await self._end(session_id)
            await handover.claim(self._root, session_id)
            await saved_sessions.delete(self._config, session_id)

    async def set_title(self, session_id: str, title: str) -> str:
        title = clean_title(title)
        async with self._alone_with(session_id):
            if session_id in self._open:
                await self.get(session_id).rename(title)
            else:
                await run_sync(set_saved_title, self._root, session_id, title)
        return title

    def _find(self, session_id: str) -> _Open:
        if session_id not in self._open:
            raise self._died.get(session_id) or unknown_session(session_id, "open")
        return self._open[session_id]

    def _alone_with(self, session_id: str) -> anyio.Lock:
        """One session is opened or ended by one request at a time. Other sessions do not wait."""
        return self._changing.setdefault(session_id, anyio.Lock(fast_acquire=True))

    @asynccontextmanager
    async def _deleting_on_failure(self, session_id: str) -> AsyncIterator[None]:
        try:
            yield
        except BaseException:
            with anyio.CancelScope(shield=True), suppress(OSError, BridgeError):
                await saved_sessions.delete(self._config, session_id)
            raise

    async def _start(
        self,
        folder: SessionFolder,
        setup: Setup,
        *,
        is_new: bool = False,
        show_history: bool = False,
        before_prompt: str | None = None,
    ) -> SessionState:
        open_editor = partial(AcpEditor, self._peer, self._client, folder.id)
        make = partial(Session, self._config, folder, setup, open_editor, is_new=is_new)
        opened: _Open = await self._tasks.start(self._own, make)
        try:
            options = await opened.serve(
                lambda session: session.open(setup, show_history=show_history, before_prompt=before_prompt)
            )
        except BaseException:
            await opened.end()
            raise
        self._open[folder.id] = opened
        self._died.pop(folder.id, None)
        if not self._has_swept:
            self._has_swept = True
            self._tasks.start_soon(self._sweep)
        return session_state(options)

    async def _sweep(self) -> None:
        await anyio.sleep(_SWEEP_AFTER_S)
        await saved_sessions.sweep_unused(self._config)

    async def _own(self, make: Callable[[TaskGroup], Session], *, task_status: TaskStatus[_Open]) -> None:
        opened = None
        try:
            async with anyio.create_task_group() as tasks:
                task_status.started(opened := _Open(make(tasks)))
                try:
                    await anyio.sleep_forever()
                finally:  # At once, or they would fail with whatever they first find missing.
                    opened.cancel_requests()
        except Exception as error:  # A bug costs one session, which the editor can load again.
            if not opened:
                raise
            cause, session_id = as_bridge_error(error), opened.session.folder.id
            opened.failure = BridgeError(cause.kind, f"The session has ended: {cause} Load it again.")
            self._died[session_id] = opened.failure
            self._open.pop(session_id, None)
        finally:
            if opened:
                opened.session.folder.close()
                opened.ended.set()

    async def _end(self, session_id: str) -> None:
        if opened := self._open.pop(session_id, None):
            await opened.end()
        self._died.pop(session_id, None)
