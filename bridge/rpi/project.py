"""Project trust. rpi sees nothing of a project that is not trusted but what this module hands it."""

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from bridge.config import Config
from bridge.jsonrpc.framing import sendable
from bridge.markdown import code, one_line, paragraphs
from bridge.rpi.command_line import Start, SystemPrompt
from bridge.rpi.instructions import context_block, first_text
from bridge.rpi.reader import Reader
from bridge.rpi.resource_files import names_in, skill_files, template_files
from bridge.rpi.resources import skill_name
from bridge.rpi.settings import ProjectSettings, Settings
from bridge.rpi_flags import values_of

_MAX_NAMED = 5
_MAX_PROBLEMS = 10
# Each skill is an argument. Windows takes 32,767 characters in all.
_MAX_SKILL_ARGUMENTS_CHARS = 24_000 if os.name == "nt" else 200_000


class Project(Struct, frozen=True):
    """A project as it was when it was inspected: what it may give without trust, and what trust would add."""

    settings: Settings
    needs_trust: tuple[str, ...]  # Phrases in Markdown. With none, there is nothing to ask.
    problems: tuple[str, ...]  # Sentences in plain text. None of them stops a session.
    extension_folders: tuple[Path, ...]  # The project's own.
    has_settled_code: bool  # Its `.rpi` and those folders are there, and so are read-only to confined commands.
    context_folders: tuple[Path, ...]  # Those whose `AGENTS.md` the model gets.
    is_held_back: bool
    _rpi_trusts: bool | None
    _system: str | None
    _append: str | None
    _given: tuple[str, ...]
    _context: str
    _skills: tuple[Path, ...]
    _user_loops: int
    _project_loops: int
    _skill_flag_leads_to_secret: bool
    _is_safe_to_search: bool  # We have seen all that rpi would find in the project's folders, and left nothing out.

    @property
    def run_by_rpi(self) -> list[str]:
        """The paths from which native code is loaded as the next session starts."""
        settings = self.settings
        named = (*settings.config.rpi_command[:1], settings.config.env.get("RPI_BIN", "").strip())
        programs = [os.path.abspath(program) for program in named if os.path.dirname(program)]
        users = (*settings.user_folders("extensions"), *settings.flag_folders("extensions"))
        files = (settings.cwd / value for value in values_of(settings.config.rpi_args, "--extension"))
        return [*map(str, (*self.extension_folders, *users, *files)), *programs]

    @property
    def is_open(self) -> bool:
        """Whether any of its files may be read for the model."""
        return self._rpi_trusts is not False

    def trust(self, answer: bool | None) -> bool | None:
        """Whether it is trusted, given the answer that we remember. A no from either side wins; None is undecided."""
        given = [each for each in (answer, self._rpi_trusts) if each is not None]
        return all(given) if given else None

    def should_ask(self, answer: bool | None) -> bool:
        return bool(self.needs_trust) and self.trust(answer) is None

    def way_to_secret(self) -> Path | None:
        """A path by which an rpi that trusts the project would give the model a secret. It blocks."""
        root = self.settings.cwd
        reader = Reader(root, may_leave=True)
        if reader.reaches(root / ".rpi"):
            own = ProjectSettings.read(root, reader)
            for name in ("SYSTEM.md", "APPEND_SYSTEM.md"):
                reader.reaches(root / ".rpi" / name)
            _walk(skill_files(own.folders("skills"), reader), template_files(own.folders("prompts"), reader))
        return next(iter(reader.secrets), None)

    def start(self, prompt: SystemPrompt, *, trusted: bool) -> Start:
        """How to start a session's rpi. It blocks."""
        if trusted and (path := self.way_to_secret()):  # rpi has no way to leave out one file of a project.
            remark = (
                f"This project counts as not trusted for as long as {_label(path, self.settings.cwd)} leads to a "
                "secret or into .git, because rpi would read it."
            )
            return replace(self.start(prompt, trusted=False), remark=remark)
        settings, given = self.settings, self._given
        base, append, context = prompt.replace, self._append, ""
        if not trusted:
            context = self._context
            if base is None and not settings.has_flag("--system-prompt"):
                base = self._system
        elif prompt.replace or prompt.append:  # Any text of ours displaces the file that rpi would have read.
            folders = (settings.cwd / ".rpi", settings.config.agent_dir)
            append = first_text("APPEND_SYSTEM.md", [(folder, Reader()) for folder in folders])
        else:
            append = None
        rest = paragraphs(None if given else append, prompt.append, context)
        return Start(trusted, prompt, base, given, rest, self._skill_flags(trusted))

    def _skill_flags(self, trusted: bool) -> tuple[str, ...]:
        if self._skill_flag_leads_to_secret:
            return ("--no-skills",)
        if not trusted and self.settings.leaves_out_users_folders:
            # With such a flag rpi walks the project's folders itself, trusted or not.
            return () if self._is_safe_to_search else ("--no-skills", "--no-prompt-templates")
        if _is_endless(self._user_loops) or (trusted and _is_endless(self._project_loops)):
            return ("--no-skills",)
        if trusted:
            return ()
        return tuple(f"--skill={file}" for file in self._skills)


def inspect_project(config: Config, cwd: str | Path, *, held_back: bool = False) -> Project:
    """Blocking. It runs before every session opens, so it imports no YAML. `held_back` keeps rpi out of it."""
    root = Path(os.path.realpath(cwd))  # As rpi will see it.
    user, flagged, project = Reader(), Reader(root, may_leave=True), Reader(root)
    settings = Settings.read(config, root, user)
    rpi_trusts = False if held_back else settings.rpi_trusts_project()
    # Someone who has told rpi itself to keep out of a project expects none of its files to be read.
    is_open = rpi_trusts is not False
    has_folder = is_open and project.reaches(root / ".rpi")

    places = [*([(root / ".rpi", project)] if has_folder else []), (config.agent_dir, user)]
    system, append = first_text("SYSTEM.md", places), first_text("APPEND_SYSTEM.md", places)
    context_folders: tuple[Path, ...] = ()
    if not settings.has_flag("--no-context-files"):
        context_folders = (config.agent_dir, *([*reversed(root.parents), root] if is_open else []))
    context = context_block(context_folders, user)

    with_skills = not settings.has_flag("--no-skills")
    user_skills: list[Path] = []
    if with_skills:
        user_skills += skill_files(settings.searched_user_folders("skills"), user)
        user_skills += skill_files(settings.flag_folders("skills"), flagged)
    skill_flag_leads_to_secret = bool(flagged.secrets)
    _walk(template_files(settings.flag_folders("prompts"), flagged))
    appended = values_of(config.rpi_args, "--append-system-prompt")
    given = tuple(_without_secret(value, root, flagged) for value in appended)

    skills: dict[Path, str] = {}
    all_fit = True
    needs_trust: list[str] = []
    if has_folder:
        own = ProjectSettings.read(root, project)
        skills, all_fit = _usable_skills(own, project) if with_skills else ({}, True)
        _walk(template_files(own.folders("prompts"), project))
        needs_trust += _offers(own, project, skills, user_skills)
        if not all_fit:
            needs_trust.append(f"more skills than the {len(skills)} that the model can be told of without trust")
    needs_trust += _named(
        "files outside the project", [f"{_label(path, root)} → {real}" for path, real in project.outside.items()]
    )

    has_left_out = project.outside or project.loops or project.problems or project.stopped_short or not all_fit
    problems = [*user.problems, *flagged.problems, *project.problems]
    for reader in (user, flagged, project):
        if reader.loops:
            effect = (
                " rpi would never finish reading that folder, so skills may be off."
                if _is_endless(len(reader.loops))
                else ""
            )
            problems.append(f"{reader.loops[0]} is a link to a folder that holds it. Remove the link.{effect}")
    extension_folders = tuple(own.folders("extensions")) if has_folder else ()
    return Project(
        settings=settings,
        needs_trust=tuple(needs_trust),
        problems=tuple(map(sendable, list(dict.fromkeys(problems))[:_MAX_PROBLEMS])),
        extension_folders=extension_folders,
        has_settled_code=has_folder and all(_is_settled(folder, project) for folder in extension_folders),
        context_folders=context_folders,
        is_held_back=held_back,
        _rpi_trusts=rpi_trusts,
        _system=system,
        _append=append,
        _given=given,
        _context=context,
        _skills=tuple(skills),
        _user_loops=len(user.loops) + len(flagged.loops),
        _project_loops=len(project.loops),
        _skill_flag_leads_to_secret=skill_flag_leads_to_secret,
        _is_safe_to_search=is_open and not has_left_out,
    )


def _is_settled(folder: Path, reader: Reader) -> bool:
    return reader.is_on_another_drive(folder) or ".rpi" in Path(os.path.normpath(folder)).parts or os.path.isdir(folder)


def _walk(*searches: Iterator[Path]) -> None:
    """For the reader's notes on where they lead."""
    for _ in chain(*searches):
        pass


def _without_secret(value: str, root: Path, reader: Reader) -> str:
    """To rpi, a value of `--append-system-prompt` is a file if the project has one of that name, and otherwise text."""
    return "" if os.path.isfile(root / value) and not reader.reaches(root / value) else value


def _is_endless(loops: int) -> bool:
    """rpi follows links until the system refuses, about 40 deep. One loop costs 40 steps, and two cost 2^40."""
    return loops > 1


def _usable_skills(own: ProjectSettings, reader: Reader) -> tuple[dict[Path, str], bool]:
    """Each file with the name of its skill, and whether rpi's command line has room for them all."""
    skills: dict[Path, str] = {}
    room = _MAX_SKILL_ARGUMENTS_CHARS
    for file in skill_files(own.folders("skills"), reader):
        room -= len(f'"--skill={file}" ')
        if room < 0:
            return skills, False
        if sendable(str(file)) != str(file):  # rpi stops at an argument that is not Unicode.
            reader.problems.append(f"The name of {file} is not UTF-8. Rename it.")
        elif (text := reader.text(file)) is not None:
            skills[file] = skill_name(file, text)
    return skills, True


def _offers(own: ProjectSettings, reader: Reader, skills: dict[Path, str], user_skills: list[Path]) -> Iterator[str]:
    filled = (each for each in own.folders("extensions") if reader.is_on_another_drive(each) or names_in(each))
    extensions = [_label(folder, own.cwd) for folder in filled]
    yield from _named("extensions, which are native code that runs with all your rights", extensions)
    yield from _named("its own choice of provider or model", own.model_choice)
    if skills:
        taken = {skill_name(file, Reader().text(file) or "") for file in user_skills if file not in skills}
        same = {name for file, name in skills.items() if name in taken and file.name == "SKILL.md"}
        yield from _named("skills that replace yours", sorted(same))


def _named(what: str, names: list[str]) -> list[str]:
    shown = [code(one_line(sendable(name), 200)) for name in names[:_MAX_NAMED]]
    if len(names) > _MAX_NAMED:
        shown.append(f"and {len(names) - _MAX_NAMED} more")
    return [f"{what} ({', '.join(shown)})"] if names else []


def _label(path: Path, root: Path) -> str:
    label = path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)
    return label if label.isprintable() else ascii(label)
