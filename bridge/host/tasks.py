"""Small additions to anyio."""

import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup

log = logging.getLogger(__name__)

STREAM_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


def first_cause(error: BaseException) -> BaseException:
    """The error that a task group met first. The caller can raise only one, so the others go to the log."""
    while isinstance(error, BaseExceptionGroup):
        error, *later = error.exceptions
        for other in later:
            log.warning("a task also failed: %r", other)
    return error


@asynccontextmanager
async def background() -> AsyncIterator[TaskGroup]:
    """A task group whose tasks are cancelled when the block ends. An error comes out bare, not in a group."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        failure = first_cause(group)
    else:
        return
    raise failure


async def together(*steps: Callable[[], Coroutine[object, object, object]]) -> None:
    """Run them all to their end, starting in this order. An error comes out bare, not in a group."""
    async with background(), anyio.create_task_group() as tasks:
        for step in steps:
            tasks.start_soon(step)


class Signal:
    """An event that can happen again."""

    def __init__(self) -> None:
        self._next = anyio.Event()

    def fire(self) -> None:
        self._next.set()
        self._next = anyio.Event()

    async def until(self, condition: Callable[[], object]) -> None:
        """The condition is checked now, and each time that the signal fires."""
        while not condition():
            await self._next.wait()
