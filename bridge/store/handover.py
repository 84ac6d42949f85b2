"""Passing a session between bridges. Zed starts one for each thread and never closes the old one."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from bridge.errors import BridgeError
from bridge.host.files import write_atomically
from bridge.host.rendezvous import Rendezvous, visit
from bridge.host.tasks import STREAM_GONE
from bridge.store.saved import SESSION_ID

_HOLDER = ".holder"
_RELEASED, _BUSY = b"r", b"b"
_ANSWER_WAIT_S = 8


async def offer(folder: Path, release: Callable[[], Awaitable[bool]]) -> None:
    """Wait for other bridges that want the session. Returns once `release` has given it up."""
    rendezvous = await Rendezvous.open()
    try:
        with suppress(OSError):  # With a full disk the session still works. It only cannot be handed over.
            await run_sync(write_atomically, folder / _HOLDER, rendezvous.invitation.encode())
        while True:
            async with await rendezvous.accept() as stream:
                released = await release()
                with suppress(*STREAM_GONE):
                    await stream.send(_RELEASED if released else _BUSY)
            if released:
                return
    finally:
        await rendezvous.close()


async def claim(root: Path, session_id: str) -> None:
    """Ask whichever bridge has the session to give it up. If none answers, rpi's own lock has the last word."""
    answer = None
    if SESSION_ID.fullmatch(session_id):
        with anyio.move_on_after(_ANSWER_WAIT_S), suppress(ValueError, anyio.EndOfStream, *STREAM_GONE):
            invitation = await run_sync((root / session_id / _HOLDER).read_text)
            async with await visit(invitation) as stream:
                answer = await stream.receive(1)
    if answer == _BUSY:
        raise BridgeError(
            "session_already_open",
            "This thread is busy in another window or tab. Wait for its turn to end or stop it there, then try again. "
            "If no window shows it any more, start a new thread first.",
        )
