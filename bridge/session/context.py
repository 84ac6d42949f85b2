"""What the parts of one session share."""

import os
from collections import ChainMap
from pathlib import Path

import anyio
from msgspec import structs

from bridge.acp.editor import Editor
from bridge.approvals.modes import MODES, PLAN_NOTE, PLAN_OVER_NOTE, Mode
from bridge.approvals.rules import Rules
from bridge.config import Config
from bridge.host.tasks import Signal
from bridge.rpi.messages import ToolResult
from bridge.rpi.settings import Settings
from bridge.rpi.tool_names import SHELLS
from bridge.session.setup import Setup
from bridge.session.voice import Voice
from bridge.store.folder import SessionFolder
from bridge.store.record import Record, merge_record
from bridge.translate import notices
from bridge.translate.card import Surroundings
from bridge.translate.thread import Thread
from bridge.workspace.paths import Workspace


class Context:
    def __init__(self, store: SessionFolder, config: Config, editor: Editor, setup: Setup) -> None:
        self.store = store
        self.id = store.id
        self.config = config
        self.editor = editor
        self.setup = setup
        self.folder = store.path
        self.workspace = Workspace(setup.cwd, os.path.realpath(setup.cwd), str(config.home))
        self.rules = Rules(config.permissions_file, self.workspace.real_cwd)
        self.voice = Voice(editor)
        self.lent_titles: dict[str, str] = {}
        self.thread = self.new_thread()
        self.showing = anyio.Lock(fast_acquire=True)  # Keeps a replay and a running turn apart.
        self.spilled = set(store.readable)
        restorable: list[Mode] = [mode for mode in MODES if mode == self.record.mode and mode != "bypass"]
        self.mode: Mode = "bypass" if config.bypass else restorable[0] if restorable else "ask"
        self.mode_changed = Signal()
        self.notes: list[str] = []  # For the model, with its next prompt or tool result.

    @property
    def record(self) -> Record:
        return self.store.record

    def new_thread(self) -> Thread:
        titles = ChainMap(self.lent_titles, self.record.tool_titles)
        return Thread(self.editor.client, Surroundings(self.workspace, self.editor.client.terminal_output, titles))

    def settings(self) -> Settings:
        return Settings.read(self.config, Path(self.setup.cwd))

    def save(self, **changes: object) -> None:
        """Raises `OSError`, and then nothing has changed."""
        if changes := {name: value for name, value in changes.items() if getattr(self.record, name) != value}:
            merged = merge_record(self.folder, self.record, changes)
            self.store.record = structs.replace(merged, title=merged.title or self.record.title)

    def save_if_possible(self, **changes: object) -> None:
        """For what a turn should not fail over."""
        try:
            self.save(**changes)
        except OSError as error:
            self.store.record = structs.replace(self.record, **changes)
            self.voice.notice_once(f"The session's title, options and cost could not be saved: {error.strerror}.")

    def spill(self, text: str) -> str:
        return self.store.spill(text)

    def note_spill(self, tool: str, result: ToolResult) -> None:
        """rpi keeps a command's long output in a file, and tells the model to read it."""
        if tool in SHELLS and isinstance(path := result.detail("full_output_path"), str):
            self.spilled.add(os.path.realpath(path))

    def take_notes(self, *, new_prompt: bool) -> str | None:
        planning = self.mode == "plan"
        if planning != self.record.told_to_plan or (planning and new_prompt):
            self.notes.insert(0, PLAN_NOTE if planning else PLAN_OVER_NOTE)
            self.save_if_possible(told_to_plan=planning)
        notes, self.notes = self.notes, []
        return notices.to_model("\n".join(dict.fromkeys(notes))) if notes else None
