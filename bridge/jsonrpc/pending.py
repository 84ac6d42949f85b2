"""Requests that wait for their answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Generic, TypeVar

import anyio

T = TypeVar("T")


class Promise(Generic[T]):
    """A value or an error that comes later. The first one to come stands."""

    def __init__(self) -> None:
        self._settled = anyio.Event()
        self._outcome: T | Exception

    @property
    def settled(self) -> bool:
        return self._settled.is_set()

    def settle(self, outcome: T | Exception) -> None:
        if not self._settled.is_set():
            self._outcome = outcome
            self._settled.set()

    async def wait(self) -> T:
        await self._settled.wait()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome


class Pending(Generic[T]):
    def __init__(self) -> None:
        self._ids = count(1)
        self._waiting: dict[object, Promise[T]] = {}
        self._closed: Exception | None = None

    @contextmanager
    def open(self) -> Iterator[tuple[int, Promise[T]]]:
        if self._closed:
            raise self._closed
        request_id = next(self._ids)
        promise = self._waiting[request_id] = Promise()
        try:
            yield request_id, promise
        finally:
            del self._waiting[request_id]

    def settle(self, request_id: object, outcome: T | Exception) -> None:
        """An answer that nobody waits for any more is dropped."""
        if promise := self._waiting.get(request_id):
            promise.settle(outcome)

    def close(self, error: Exception) -> None:
        self._closed = error
        for promise in self._waiting.values():
            promise.settle(error)
