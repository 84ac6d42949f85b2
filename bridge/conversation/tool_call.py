"""One tool call, from its first sign to its end."""

from typing import Any, Literal

from bridge.conversation.file_change import FileChange
from bridge.rpi.content import Part
from bridge.rpi.tool_names import EDITS, SHELLS
from bridge.workspace.paths import Place

Ending = Literal["done", "failed", "rejected", "cancelled"]
# Its arguments are streaming; it waits for its turn; the gate holds it for a decision; it runs; it has ended.
CallState = Literal["streaming", "waiting", "held", "running"] | Ending

_STAGE: dict[CallState, int] = {"streaming": 0, "waiting": 1, "held": 2, "running": 3}
_ENDED = 4


class ToolCall:
    """Owns a call's state, its arguments, the files that it changes and its result. A state is never left backwards."""

    def __init__(self, call_id: str, name: str) -> None:
        self.id = call_id  # Distinct in the thread, which the provider's own id need not be.
        self.name = name
        self.place: str | None = None  # Its message and block, which a fork and a rewind both keep.
        self.state: CallState = "streaming"
        self.arguments: Any = None
        self.reported = False  # Whether rpi has said that it starts. It says nothing of an extension's own calls.
        self.run_by_bridge = False  # After a cancel, rpi reports a result before the bridge has stopped the work.
        self.file: Place | None = None  # The file that was judged.
        self.changes: list[FileChange] = []  # As proposed, until it has ended.
        self.confined = False
        self.links: list[str] = []  # To what the job that it has started serves. They may come after its end.
        self.progress = ""
        self.printed = ""  # The end of what a command of ours has shown, once it is over.
        self.result: list[Part] = []  # Of a command, only the output that has not been shown as it was printed.
        self.exit_code: int | None = None
        self.remark = ""  # Plain text from the bridge, such as why it did not run.
        self.was_asked_about = False
        self.steps: list[ToolCall] = []  # The calls of the sub-agent that it has started.
        self.parent: ToolCall | None = None  # The call that it is a step of.

    @property
    def message_id(self) -> str | None:
        return self.place and self.place.rpartition("/")[0]

    @property
    def is_command(self) -> bool:
        return self.name in SHELLS

    @property
    def ended(self) -> bool:
        return self.state not in _STAGE

    @property
    def has_changed_files(self) -> bool:
        return bool(self.changes) and (self.state == "done" or (self.ended and self.name not in EDITS))

    @property
    def stands_out(self) -> bool:
        """Whether the user must see it by itself, and not only as a line among the steps of its parent."""
        is_edit = self.name in EDITS and self.has_reached("running")
        return not self.parent or self.was_asked_about or is_edit or self.has_changed_files

    def adopt(self, step: "ToolCall") -> None:
        step.parent = self
        self.steps.append(step)

    def has_reached(self, state: CallState) -> bool:
        return _STAGE.get(self.state, _ENDED) >= _STAGE.get(state, _ENDED)

    def advance(self, state: CallState) -> None:
        if not self.has_reached(state):
            self.state = state

    def learn_arguments(self, arguments: Any) -> None:
        """Those that the gate holds are the ones that run, so they stand."""
        if not self.has_reached("held"):
            self.arguments = arguments
            self.advance("waiting")

    def end(self, ending: Ending, remark: str = "") -> None:
        if not self.ended:
            self.state, self.remark, self.progress = ending, remark, ""
