"""The states of a turn, as one table. Every question about a turn's phase is answered from here.

- A turn ends exactly once, in `ENDED` or `CANCELLED`, and nothing leads out of those.
- After a cancel the only way on is to `CANCELLED`: ACP wants that answer whatever else happened.
- A turn can hold several runs of rpi, such as a prompt, a compaction and a retry. Between them it is `PREPARING`.
- A signal that a state does not list is late or repeated, and changes nothing.
"""

from enum import Enum, auto
from typing import Literal

TurnSignal = Literal["begin", "send", "accept", "settle", "cancel", "end"]
StopReason = Literal["end_turn", "max_tokens", "cancelled"]


class TurnState(Enum):
    WAITING = auto()  # Behind an earlier prompt.
    PREPARING = auto()  # Readying rpi and the prompt, or running a slash command.
    SENT = auto()
    RUNNING = auto()
    STOPPING = auto()
    ENDED = auto()
    CANCELLED = auto()

    def after(self, signal: TurnSignal) -> "TurnState":
        return _NEXT.get(self, {}).get(signal, self)

    @property
    def is_active(self) -> bool:
        """Whether the turn has the thread, so that chat text may be sent."""
        return self in (TurnState.PREPARING, TurnState.SENT, TurnState.RUNNING, TurnState.STOPPING)

    @property
    def takes_steering(self) -> bool:
        return self in (TurnState.SENT, TurnState.RUNNING)


_NEXT: dict[TurnState, dict[TurnSignal, TurnState]] = {
    TurnState.WAITING: {"begin": TurnState.PREPARING, "cancel": TurnState.CANCELLED, "end": TurnState.ENDED},
    TurnState.PREPARING: {"send": TurnState.SENT, "cancel": TurnState.STOPPING, "end": TurnState.ENDED},
    TurnState.SENT: {"accept": TurnState.RUNNING, "settle": TurnState.PREPARING, "cancel": TurnState.STOPPING},
    TurnState.RUNNING: {"settle": TurnState.PREPARING, "cancel": TurnState.STOPPING},
    TurnState.STOPPING: {"end": TurnState.CANCELLED},
}
