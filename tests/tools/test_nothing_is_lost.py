"""The user, commands and the model take turns at one file. Each adds lines of their own, and none may be lost."""

import itertools
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.support.buffers import EDITORS, Toad, Zed, with_lf
from tests.support.file_tools import Project

pytestmark = pytest.mark.usefixtures("no_waiting")

rows = st.integers(0, 30)


class OneFile(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.numbers = itertools.count()
        self.lines = set()
        self.remembered = ""  # The whole text, as far as the model has seen it.

    def teardown(self):
        shutil.rmtree(self.folder)

    @initialize(editor=st.sampled_from([Zed, Zed, *EDITORS]), line_end=st.sampled_from(["\n", "\r\n"]))
    def start(self, editor, line_end):
        self.project = Project(self.folder, editor)
        self.editor, self.file = self.project.editor, self.project.root / "f"
        # The others hold a file's own line ends in their buffers, where this test's user types only LF.
        self.line_end = line_end if editor in (Zed, Toad) else "\n"
        self.store("".join(self.new_line("first") for _ in range(6)))

    def new_line(self, who):
        line = f"<{who} {next(self.numbers)}>\n"
        self.lines.add(line)
        return line

    def with_line(self, text, row, line):
        lines = with_lf(text).splitlines(keepends=True)
        lines.insert(row % (len(lines) + 1), line)
        return "".join(lines)

    def store(self, text):
        self.file.write_bytes(text.replace("\n", self.line_end).encode())

    def on_disk(self):
        return set(self.file.read_text().splitlines(keepends=True))

    def unsaved(self):
        return set(with_lf(self.editor.unsaved_text(self.file) or "").splitlines(keepends=True))

    @rule(row=rows)
    def user_types(self, row):
        line = self.new_line("user")
        if isinstance(self.editor, Toad):
            self.store(self.with_line(self.file.read_text(), row, line))
        else:
            self.editor.type(self.file, lambda text: self.with_line(text, row, line))

    @rule()
    def user_saves(self):
        if not self.unsaved():
            return
        self.lines -= self.on_disk() - self.unsaved()  # The editor warns of this, and the user goes ahead.
        self.editor.save(self.file)

    @rule()
    def editor_catches_up(self):
        self.editor.catch_up()

    @rule(row=rows)
    def command_adds_a_line(self, row):
        self.project.command(lambda: self.store(self.with_line(self.file.read_text(), row, self.new_line("command"))))

    @rule()
    def model_reads(self):
        self.remembered = with_lf(self.project.text("read", path="f")).partition("\n\n[")[0]
        assert self.on_disk() <= set(self.remembered.splitlines(keepends=True))

    @rule(row=rows, typing=st.booleans())
    def model_edits(self, row, typing):
        anchor, line = f"<first {row % 6}>\n", self.new_line("model")
        self.project.while_asked = [lambda: self.user_types(row + 3)] if typing else []
        self.finish(self.project.call("edit", path="f", oldText=anchor, newText=anchor + line), line)

    @rule(row=rows)
    def model_rewrites(self, row):
        self.model_reads()
        line = self.new_line("model")
        self.finish(self.project.call("write", path="f", content=self.with_line(self.remembered, row, line)), line)

    @rule(row=rows)
    def model_rewrites_from_memory(self, row):
        line = self.new_line("model")
        output = self.project.call("write", path="f", content=self.with_line(self.remembered, row, line))
        if "have not read" in output.text:
            self.lines.remove(line)
        else:
            self.finish(output, line)

    def finish(self, output, line):
        self.project.while_asked = []
        if output.failed:
            assert "save or reload" in output.parts[0]
            assert self.unsaved()
            self.lines.remove(line)
        else:
            self.remembered += line
            assert line in self.on_disk()
            assert self.file.read_text() == self.project.asked[-1].new_text

    @invariant()
    def nothing_is_lost_or_doubled(self):
        assert self.lines <= self.on_disk() | self.unsaved()
        data = self.file.read_bytes()
        assert data.count(self.line_end.encode()) == data.count(b"\n") == len(self.on_disk())


OneFile.TestCase.settings = settings(max_examples=80, stateful_step_count=20)
TestOneFile = OneFile.TestCase
