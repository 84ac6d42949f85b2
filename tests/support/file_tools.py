"""The bridge's `read`, `write` and `edit` in process, on a model of an editor and a scripted user."""

import anyio

from bridge.editor.client import habits_of
from bridge.editor.protocol import EditorRefused
from bridge.tools.edit import edit
from bridge.tools.files import Files
from bridge.tools.knowledge import Knowledge
from bridge.tools.read import read
from bridge.tools.running import RunningWork, Work
from bridge.tools.tool import reporting_failure
from bridge.tools.write import write
from bridge.workspace.paths import Workspace
from tests.support.buffers import Refused
from tests.support.home import write as write_file

TOOLS = {tool.__name__: reporting_failure(tool) for tool in (read, write, edit)}


class Rejected(Exception):
    pass


class Project:
    """It is also the tools' approver and their editor. `while_asked` holds a function to run at each question."""

    def __init__(self, root, make_editor=None):
        root.mkdir(exist_ok=True)
        self.root = root = root.resolve()
        self.editor = make_editor(root) if make_editor else None
        self.asked = []
        self.while_asked = []
        self.copies = []
        self.knowledge, self.running = Knowledge(), RunningWork()
        workspace = Workspace(str(root), str(root), str(root.parent / "home"))
        habits = habits_of(self.editor.name if self.editor else "")
        self.files = Files(workspace, [str(root)], lambda: self if self.editor else None, habits, self.running)

    def call(self, name, /, **arguments):
        self.knowledge.begin_call(None)
        return anyio.run(TOOLS[name], arguments, self.files, self)

    def text(self, name, /, **arguments):
        output = self.call(name, **arguments)
        assert not output.failed, output.parts
        return output.parts[0]

    def failure(self, name, /, **arguments):
        output = self.call(name, **arguments)
        assert output.failed, output.parts
        return output.parts[0]

    def known_file(self, name, content):
        """Makes a file that the model has read, and so may replace."""
        file = write_file(self.root / name, content)
        self.text("read", path=name)
        self.asked.pop()
        self.knowledge.begin_call(None)
        return file

    def edit(self, path, old, new):
        return self.text("edit", path=path, oldText=old, newText=new)

    def command(self, action):
        with self.running.listing(Work(changes_files=True)):
            action()

    def append(self, file, data):
        self.command(lambda: file.write_bytes(file.read_bytes() + data))

    async def approve_read(self, place):
        self._ask(place)

    async def approve_change(self, place, change, unsaved):
        self._ask(change)

    async def may_read(self, place):
        return place.real.startswith(str(self.root))

    async def keep_copy(self, place, data):
        self.copies.append(data)
        return "a copy"

    def _ask(self, about):
        self.asked.append(about)
        if self.while_asked:
            self.while_asked.pop(0)()

    async def read(self, path):
        return self._served(self.editor.read, path)

    async def write(self, path, text):
        return self._served(self.editor.write, path, text)

    def _served(self, method, *arguments):
        try:
            return method(*arguments)
        except Refused as refusal:
            raise EditorRefused(str(refusal)) from None
