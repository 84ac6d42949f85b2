"""One look at all that the user and the project have written, and what the model is told of it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from anyio.to_thread import run_sync
from msgspec import Struct

from bridge.editor.protocol import Editor
from bridge.frozen import bundle
from bridge.guidance.files import MarkdownFile, markdown_files, read_markdown
from bridge.guidance.instructions import Instructions
from bridge.guidance.kinds import EXPLORE, GENERAL, AgentKind, kind_from
from bridge.jsonrpc.framing import sendable
from bridge.markdown import one_line, paragraphs
from bridge.permissions import places
from bridge.permissions.permissions import Permissions
from bridge.permissions.trust import Trust
from bridge.rpi.content import framed
from bridge.rpi.instructions import context_files
from bridge.rpi.reader import Reader, Unusable
from bridge.rpi.resource_files import skill_files
from bridge.rpi.resources import Resource, find_skills
from bridge.rpi.settings import OTHER_SKILL_FOLDERS
from bridge.workspace import tool_made
from bridge.workspace.paths import is_below, parents

_MAX_NOTICES = 10
_LIST_CHARS = 8000  # The descriptions of one list share these, because local models have small contexts.
_DESCRIPTION_CHARS = (60, 1024)  # At least, and at most.


class Guidance(Struct):
    instruction_files: list[str] = []  # Those that rpi gives the model itself.
    imports: dict[str, str] = {}  # Their texts, by real path.
    skills: dict[str, Resource] = {}
    unlisted_skills: set[str] = set()  # Only the user may call on these.
    commands: dict[str, Resource] = {}
    kinds: dict[str, AgentKind] = {}  # By their names in lower case.
    problems: list[str] = []

    def for_model(self, *, with_kinds: bool) -> str:
        """It ends the system prompt, and changes only with the files."""
        listed = (skill for skill in self.skills.values() if skill.name not in self.unlisted_skills)
        skills = [(f"{skill.name} ({skill.path})", skill.description) for skill in listed]
        kinds = [(kind.name, kind.description) for kind in self.kinds.values() if kind.file and with_kinds]
        parts = (
            "".join(framed(path, text) for path, text in self.imports.items()).strip(),
            _list("Skills. Read one's file when the task fits it. Paths in it are relative to its folder.", skills),
            _list("More kinds for `agent`:", kinds),
        )
        return sendable(paragraphs(*parts))


def _list(heading: str, entries: list[tuple[str, str]]) -> str:
    if not entries:
        return ""
    least, most = _DESCRIPTION_CHARS
    room = min(max(_LIST_CHARS // len(entries), least), most)
    return "\n".join([heading, *(f"- {name}: {one_line(description, room)}" for name, description in entries)])


class _Source(Struct, frozen=True):
    """The project, or the user."""

    folder: Path
    agents_of_rpi: Path
    reader: Reader
    is_trusted: bool


class Guide:
    """Owns the latest look. A project's files are read only inside it, trusted or not: the model can write them."""

    def __init__(self, trust: Trust, permissions: Permissions, editor: Editor, real_roots: Sequence[str]) -> None:
        self._trust = trust
        self._permissions = permissions
        self._editor = editor
        self._roots = real_roots
        self.latest = Guidance(kinds={kind.name: kind for kind in (GENERAL, EXPLORE)})

    async def look(self) -> None:
        """If that cannot be done, the last look stands."""
        with suppress(bundle.RestartNeeded):  # The list of commands reports it.
            self.latest = await run_sync(self.find, abandon_on_cancel=True)
        self._report(self.latest.problems)

    def find(self) -> Guidance:
        """It blocks."""
        project, found, is_private = self._trust.project, Guidance(), self._is_private()
        settings, config = project.settings, project.settings.config
        user = _Source(config.home, config.agent_dir / "agents", Reader(config.home, may_leave=True), True)
        reader = Reader(settings.cwd, is_private=is_private)
        own = _Source(settings.cwd, settings.cwd / ".rpi" / "agents", reader, self._trust.is_given)
        sources = [] if settings.leaves_out_users_folders else [user]
        if project.is_open and not (sources and str(settings.cwd) == os.path.realpath(config.home)):
            sources.insert(0 if own.is_trusted else len(sources), own)  # The first file with a name wins.
        with bundle.late_imports():
            if not settings.has_flag("--no-skills"):
                self._find_skills(found, sources)
            if not settings.has_flag("--no-prompt-templates"):
                _find_commands(found, sources)
            _find_kinds(found, sources)
        readers = [user.reader, own.reader, *self._find_imports(found, user.reader, is_private)]
        found.problems = _problems_of(readers)
        return found

    async def instructions_for(self, files: Sequence[str], known: set[str]) -> dict[str, str]:
        """The texts for the folders on the way to these files, outermost first, by their real paths."""

        def gather() -> tuple[dict[str, str], list[str]]:
            given = {*known, *self.latest.instruction_files, *self.latest.imports}
            gathered, is_private = Instructions(settings.config.home, given), self._is_private()
            readers = {root: Reader(Path(root), is_private=is_private) for root in self._roots}
            # A package's instructions are for its own developers, and are a stranger's text.
            for file in map(os.path.realpath, files):
                root = next((root for root in self._roots if is_below(file, [root])), None)
                if root and not tool_made.lies_in_one(file, [root]):
                    for folder in reversed([*parents(file)]):
                        if is_below(folder, [root]) and folder != str(settings.cwd):
                            gathered.take_folder(Path(folder), readers[root])
            return gathered.texts, _problems_of([*readers.values()])

        settings = self._trust.project.settings
        if not self._trust.project.is_open or settings.has_flag("--no-context-files"):
            return {}
        texts, problems = await run_sync(gather)
        self._report(problems)
        return texts

    def _report(self, problems: list[str]) -> None:
        for problem in problems[:_MAX_NOTICES]:
            self._editor.notice_once(problem)

    def _is_private(self) -> Callable[[str], bool]:
        """A workspace can hold the home folder, but its settings and logins are no part of the project."""
        bounds = cache(lambda: self._permissions.situation("ask", None).bounds)
        return lambda path: places.is_private(path, bounds())

    def _find_skills(self, found: Guidance, sources: list[_Source]) -> None:
        of_rpi = cache(lambda: find_skills(self._trust.project.settings, trusted=self._trust.is_given))
        for source in sources:
            for file in skill_files([source.folder / name for name in OTHER_SKILL_FOLDERS], source.reader):
                if not (document := read_markdown(file, source.reader)):
                    continue
                name = document.text("name")  # It is often a title, which could not be typed as a command.
                skill = _resource(document, name if name and " " not in name else file.parent.name)
                is_skill = skill.description or file.name == "SKILL.md"
                if is_skill and skill.name not in found.skills and skill.name not in of_rpi():
                    found.skills[skill.name] = skill
                    if not skill.description or document.text("disable-model-invocation").lower() == "true":
                        found.unlisted_skills.add(skill.name)

    def _find_imports(self, found: Guidance, users: Reader, is_private: Callable[[str], bool]) -> Iterator[Reader]:
        """Gives the readers that it used. Only the user's own file can import from outside its folder."""
        project = self._trust.project
        config, files = project.settings.config, list(context_files(project.context_folders))
        found.instruction_files = [os.path.realpath(file) for file in files]
        gathered = Instructions(config.home, set(found.instruction_files))
        found.imports = gathered.texts
        for file in files:
            reader = users if file.parent == config.agent_dir else Reader(file.parent, is_private=is_private)
            gathered.take_imports(file, reader)
            yield reader


def _find_commands(found: Guidance, sources: list[_Source]) -> None:
    for source in sources:
        for place, file in markdown_files([source.folder / ".claude" / "commands"], source.reader):
            name = sendable(":".join(file.relative_to(place).with_suffix("").parts))
            if name not in found.commands and (document := read_markdown(file, source.reader)):
                found.commands[name] = _resource(document, name)


def _find_kinds(found: Guidance, sources: list[_Source]) -> None:
    kinds: list[AgentKind] = []
    for source in sources:
        for _, file in markdown_files([source.agents_of_rpi, source.folder / ".claude" / "agents"], source.reader):
            document = read_markdown(file, source.reader)
            try:
                if document and document.text("description"):  # Without one, it is a README or the like.
                    kinds.append(kind_from(document, is_trusted=source.is_trusted))
            except Unusable as problem:
                source.reader.problems.append(str(problem))
    # An untrusted project replaces none of ours.
    for kind in sorted([*kinds, GENERAL, EXPLORE], key=lambda kind: not kind.is_trusted):
        found.kinds.setdefault(kind.name.casefold(), kind)


def _resource(document: MarkdownFile, name: str) -> Resource:
    description, hint = document.text("description"), document.text("argument-hint")
    return Resource(sendable(name), document.file, description, hint, document.body)


def _problems_of(readers: list[Reader]) -> list[str]:
    problems = [problem for reader in readers for problem in reader.problems]
    outside = (path for reader in readers for path in reader.outside)
    problems += (f"{path} lies outside the project, or leads there, so it is not read." for path in outside)
    return list(dict.fromkeys(map(sendable, problems)))
