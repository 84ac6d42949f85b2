"""Whether a server took a call. That decides whether it may be sent again, and what the model is told."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class Delivery:
    """What became of the HTTP requests of one call. Without proof of a refusal, the call may have run."""

    sent: int = 0
    refused: int = 0  # Those that never left, or that were turned away before any tool could see them.
    server_gone: bool = False  # It is down, or it has forgotten our session.

    def note_server_gone(self) -> None:
        self.refused += 1
        self.server_gone = True

    @property
    def never_taken(self) -> bool:
        return 0 < self.sent == self.refused


# The SDK sends each message in a copy of its sender's context, which is how a transport finds the call.
_current: ContextVar[Delivery | None] = ContextVar("delivery", default=None)


@contextmanager
def tracking(delivery: Delivery) -> Iterator[None]:
    token = _current.set(delivery)
    try:
        yield
    finally:
        _current.reset(token)


def current_delivery() -> Delivery:
    return _current.get() or Delivery()
