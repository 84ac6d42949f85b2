"""A thread's turns, their changes and its undos, as a file that is only ever added to. See spec/checkpoints.md."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from bridge.checkpoints.git_state import GitChange
from bridge.checkpoints.state import Change, State, is_folder
from bridge.checkpoints.store import new_id
from bridge.host.files import append
from bridge.workspace.paths import is_below

Half = Literal["files", "chat"]  # The one half of a turn that an undo may take by itself.

FILE = "checkpoints.jsonl"
VERSION = 1


class _Event(Struct, tag_field="type", tag=str.lower, rename="camel"): ...


class Header(_Event):
    version: int
    thread: str


class Began(_Event):
    title: str
    time: float


class Placed(_Event):
    entry_id: str
    parent_id: str | None


class EarlierPrompt(NamedTuple):
    title: str
    entry_id: str
    parent_id: str | None


class Earlier(_Event):
    """Turns from before the first that was recorded. Only their place in the conversation can be taken back."""

    prompts: list[EarlierPrompt]


class Heads(_Event):
    """The branch and commit of each git repository, before the turn changed anything."""

    heads: dict[str, str]


class Ran(_Event):
    """The turn has run a command, which may have done what no snapshot shows."""

    pushed: bool
    uncovered: list[str]


class Changed(_Event):
    changes: list[Change]


class GitChanged(_Event):
    changes: list[GitChange]


class Linked(_Event):
    """`write` or `edit` changed this file under all its hard links, and so must an undo."""

    path: str
    inode: int


class Moved(_Event):
    """The project's folder has been renamed. The paths in all earlier events are to be read accordingly."""

    old: str
    new: str


class Watching(_Event):
    """What may be changing from here on. If the journal ends with something here, the bridge was killed meanwhile."""

    roots: list[str] = []
    files: dict[str, State | None] = {}
    git: bool = False  # The repositories too.


class Told(_Event):
    """The model has heard that someone else put these files in these states."""

    files: dict[str, State | None]


class Undoing(_Event):
    keep: int
    steps: list[Change]
    leaf_id: str | None
    heads: dict[str, str]
    git: list[GitChange] = []
    only: Half | None = None


class Resuming(_Event):
    """The latest undo is about to be finished or reversed. `steps` adds what would otherwise be lost."""

    steps: list[Change]


class Undone(_Event):
    note: str = ""  # What the model is to hear of it.


class Redone(_Event): ...


class Forked(_Event):
    thread: str
    keep: int


Event = (
    Header
    | Began
    | Placed
    | Earlier
    | Heads
    | Ran
    | Changed
    | GitChanged
    | Linked
    | Moved
    | Watching
    | Told
    | Undoing
    | Resuming
    | Undone
    | Redone
    | Forked
)


@dataclass
class RecordedTurn:
    title: str
    entry_id: str | None = None  # None if its prompt never reached the conversation.
    parent_id: str | None = None
    heads: dict[str, str] = field(default_factory=dict)
    ran: Ran | None = None
    changes: list[Change] = field(default_factory=list)
    git: list[GitChange] = field(default_factory=list)
    is_recorded: bool = True

    def has(self, half: Half | None) -> bool:
        return {"files": bool(self.changes or self.git), "chat": bool(self.entry_id), None: True}[half]

    def without(self, half: Half | None) -> "list[RecordedTurn]":
        """What is left of it, if anything is."""
        if half == "files" and self.entry_id:
            return [RecordedTurn(self.title, self.entry_id, self.parent_id, is_recorded=self.is_recorded)]
        return [replace(self, entry_id=None)] if half == "chat" and self.has("files") else []


@dataclass
class Reversal:
    """An undo, with what a redo needs."""

    turns: list[RecordedTurn]
    steps: dict[str, Change]
    leaf_id: str | None
    heads: dict[str, str]
    git: list[GitChange]
    keep: int
    only: Half | None
    note: str = ""
    midway: bool = True  # Some files may be as before the undo, and some as after it.

    def redone(self) -> list[RecordedTurn]:
        """Its turns. Where the redo has replaced someone else's file, that file is what they now started from."""
        starts = {path: step.after for path, step in self.steps.items() if not is_folder(step.after)}
        for turn in self.turns:
            turn.changes = [change._replace(before=starts.pop(change.path, change.before)) for change in turn.changes]
        return self.turns


class Journal:
    """Owns the file, and the history that its events add up to."""

    def __init__(self, session_folder: Path) -> None:
        self.path = session_folder / FILE
        self.thread = ""
        self.turns: list[RecordedTurn] = []
        self.undos: list[Reversal] = []
        self.watching = Watching()
        self.told: dict[str, State | None] = {}
        self.linked: dict[str, int] = {}
        self._moved_to: str | None = None
        self.revision = 0  # It grows with each event that could change a plan.
        self._unwritten: list[Event] = []
        self._refusal = ""  # Why the file must not be written.
        try:
            lines = self.path.read_bytes().split(b"\n")
        except FileNotFoundError:
            lines = []
        except OSError as error:
            lines, self._refusal = [], f"{FILE} cannot be read: {error.strerror}"
        for line in filter(None, lines):
            with suppress(ValueError):  # A kill or a full disk can cut a line short.
                fields = json.loads(line)
                if isinstance(fields, dict) and fields.get("version", VERSION) != VERSION:
                    self._refusal = "a later version of the bridge wrote this thread's checkpoints"
                    break
                self._apply(msgspec.convert(fields, Event))
        if not self.thread.isalnum():
            self.add(Header(VERSION, new_id()))

    @property
    def cut_short(self) -> Reversal | None:
        """The undo or redo that was left midway, if one was."""
        return self.undos[-1] if self.undos and self.undos[-1].midway else None

    def all_changes(self) -> Iterator[Change]:
        """Those of the turns, and of the undos that can be reversed."""
        for turn in self.turns:
            yield from turn.changes
        for undo in self.undos:
            yield from undo.steps.values()

    def follow_project(self, began_in: str, root: str) -> None:
        if (old := self._moved_to or began_in) != root:
            self.add(Moved(old, root))

    def add(self, event: Event) -> None:
        """It counts at once, and reaches the file with the next `flush` that succeeds."""
        self._apply(event)
        self._unwritten.append(event)

    def commit(self, event: Event) -> None:
        """It counts only once it is on the disk. Raises `OSError` otherwise."""
        self.flush()
        self._write(event, durable=True)
        self._apply(event)

    def flush(self) -> None:
        while self._unwritten:
            self._write(self._unwritten[0], durable=False)
            del self._unwritten[0]

    def _write(self, event: Event, *, durable: bool) -> None:
        if self._refusal:
            raise OSError(self._refusal)
        # The line break comes first, so that an event never joins a line that was cut short.
        line = b"\n" + json.dumps(msgspec.to_builtins(event), separators=(",", ":")).encode()
        append(self.path, line, durable=durable)

    def _apply(self, event: Event) -> None:
        if not isinstance(event, Watching | Told):
            self.revision += 1
        match event:
            case Header():
                self.thread = event.thread
            case Began():
                self._end_redo()
                self.turns.append(RecordedTurn(event.title))
            case Earlier():
                self.turns[:0] = (RecordedTurn(*prompt, is_recorded=False) for prompt in event.prompts)
                for undo in self.undos:
                    undo.keep += len(event.prompts)
            case Placed() if self.turns:
                self.turns[-1].entry_id, self.turns[-1].parent_id = event.entry_id, event.parent_id
            case Heads() if self.turns:
                self.turns[-1].heads = event.heads | self.turns[-1].heads
            case Ran() if self.turns:
                self.turns[-1].ran = event
            case Changed() if self.turns:
                self.turns[-1].changes += event.changes
                for change in event.changes:
                    self.told.pop(change.path, None)
            case GitChanged() if self.turns:
                self.turns[-1].git += event.changes
            case Linked():
                self.linked[event.path] = event.inode
            case Moved():
                self._move(event.old, event.new)
            case Watching():
                self.watching = event
            case Told():
                self.told |= event.files
            case Undoing():
                steps = {step.path: step for step in event.steps}
                going = self.turns[event.keep :]
                self.undos.append(Reversal(going, steps, event.leaf_id, event.heads, event.git, event.keep, event.only))
                self.turns[event.keep :] = [rest for turn in going for rest in turn.without(event.only)]
                self.told.clear()  # The notes may have been in the part of the conversation that is gone.
            case Resuming() if self.undos:
                self.undos[-1].steps |= {step.path: step for step in event.steps}
                self.undos[-1].midway = True
            case Undone() if self.undos:
                self.undos[-1].midway = False
                self.undos[-1].note = event.note or self.undos[-1].note
            case Redone() if self.undos:
                undo = self.undos.pop()
                self.turns[undo.keep :] = undo.redone()
            case Forked():
                self._end_redo()
                del self.turns[event.keep :]
                self.thread, self.watching, self.told = event.thread, Watching(), {}

    def _move(self, old: str, new: str) -> None:
        def moved(path: str) -> str:
            return new + path[len(old) :] if is_below(path, [old]) else path

        for turn in (*self.turns, *(turn for undo in self.undos for turn in undo.turns)):
            turn.changes = [change._replace(path=moved(change.path)) for change in turn.changes]
            turn.git = [change._replace(top=moved(change.top)) for change in turn.git]
            turn.heads = {moved(project): head for project, head in turn.heads.items()}
        for undo in self.undos:
            undo.steps = {moved(path): step._replace(path=moved(path)) for path, step in undo.steps.items()}
            undo.git = [change._replace(top=moved(change.top)) for change in undo.git]
            undo.heads = {moved(project): head for project, head in undo.heads.items()}
        self.told = {moved(path): state for path, state in self.told.items()}
        self.linked = {moved(path): inode for path, inode in self.linked.items()}
        self.watching = Watching([], {moved(path): state for path, state in self.watching.files.items()})
        self._moved_to = new

    def _end_redo(self) -> None:
        """An undo that was left midway gives its turns back, so that the rest of their changes can still be undone."""
        if self.cut_short:
            self.turns[self.cut_short.keep :] = self.cut_short.turns
        self.undos.clear()
