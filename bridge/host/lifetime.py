"""The ways in which we learn that it is time to end, other than the end of our input. None of them polls."""

import os
import select
import signal
import sys
from collections.abc import Callable

import anyio
import anyio.to_thread


async def on_signals(names: tuple[str, ...], react: Callable[[str], None]) -> None:
    numbers = [signal.Signals[name] for name in names if hasattr(signal, name)]
    if sys.platform == "win32":
        import asyncio

        loop = asyncio.get_running_loop()
        for number in numbers:
            signal.signal(number, lambda got, _: loop.call_soon_threadsafe(react, signal.Signals(got).name))
    else:
        with anyio.open_signal_receiver(*numbers) as received:
            async for number in received:
                react(number.name)


async def editor_gone(output: int, launcher: int | None) -> None:
    """Returns when nobody reads `output` any more, or the frozen executable's launcher has been killed."""
    await anyio.to_thread.run_sync(_wait, output, launcher, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))


def _wait(output: int, launcher: int | None) -> None:
    if sys.platform == "win32":
        import _winapi
        import threading

        if launcher is None:
            threading.Event().wait()
        else:
            _winapi.WaitForSingleObject(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, launcher), _winapi.INFINITE)
    elif sys.platform == "darwin":
        queue = select.kqueue()
        watched = [select.kevent(output, select.KQ_FILTER_WRITE, select.KQ_EV_ADD | select.KQ_EV_CLEAR)]
        if launcher is not None:
            watched.append(select.kevent(launcher, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT))
        queue.control(watched, len(watched), 0)
        while not any(e.filter == select.KQ_FILTER_PROC or e.flags & select.KQ_EV_EOF for e in queue.control(None, 2)):
            pass
    else:
        poller = select.poll()
        poller.register(output, 0)  # Errors and hang-ups are always reported.
        try:
            if launcher is not None:
                poller.register(os.pidfd_open(launcher), select.POLLIN)
        except (OSError, AttributeError):  # Before Linux 5.3, or in a Python that was built for it.
            pass
        if launcher in (None, os.getppid()):
            poller.poll()
