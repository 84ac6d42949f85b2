"""Following a command from part to part, with the folders in which each may run.

It follows lists, pipes, redirections, here-documents, `cd`, patterns and plain substitutions. The rest is opaque.
"""

import os
import re
import shlex
from dataclasses import dataclass, replace
from itertools import takewhile

from bridge.permissions import places
from bridge.permissions.labels import brief
from bridge.permissions.shell import nodes, programs
from bridge.permissions.shell.catalogue import is_installed
from bridge.permissions.shell.expansion import expand, expand_value
from bridge.permissions.shell.nodes import Node, Redirect, Simple, Unclear, Word
from bridge.permissions.shell.parts import Argument, Part, Site
from bridge.permissions.shell.spellings import SHELLS, program_name, rough_spellings, spellings, spellings_with_values
from bridge.permissions.shell.syntax import parse
from bridge.permissions.shell.wrappers import is_harmless, wrapper_length
from bridge.permissions.situation import Situation

MAX_PARTS = 1_000
MAX_ARGUMENTS = 20_000
_MAX_FOLDERS = 16
_MAX_PIPED_CHARS = 10_000
_MAX_WRAPPERS = 10

# In a use that is not known to be safe, each of these builtins can change what the parts after it mean.
_CHANGE_THE_SHELL = frozenset(
    "alias bind break builtin caller command compgen complete compopt continue declare dirs enable eval exec export "
    "fc getopts hash history let local logout mapfile popd printf pushd read readarray readonly return set shift "
    "shopt test [ trap typeset umask unalias unset wait cd".split()
)
_SHELL_OPTIONS = re.compile(r"(?:[-+][eux]+ |[-+][eux]*o (?:pipefail|errexit|nounset|xtrace) )+")

# As bash spells them, which is how `cd ..` leaves them. We cannot know which parts fail, so there may be several.
Folders = frozenset[str]
_ANYWHERE = ""  # For a part of which only the words are known. They still serve rules that reject.


@dataclass(frozen=True)
class Analysis:
    parts: list[Part]
    opaque: str = ""  # Why its parts may not be all that it does.
    may_linger: bool = False  # It starts something in the background.


def analyse(command: str, situation: Situation) -> Analysis:
    root = situation.bounds.workspace[0].real
    inherited = situation.environment.get("PWD", "")
    # bash keeps the spelling that it inherits, if that leads to the folder in which it starts.
    start = inherited if os.path.isabs(inherited) and places.locate(inherited, situation).real == root else root
    walk = _Walk(situation)
    try:
        walk.follow(parse(command), frozenset([start]), "")
    except Unclear as error:
        return Analysis([Part(command, spellings=list(rough_spellings(command)))], str(error))
    if walk.opaque:
        walk.parts.append(Part(command, spellings=list(spellings_with_values(command))))
    return Analysis(walk.parts, walk.opaque, walk.may_linger)


class _Walk:
    """Owns the parts found so far."""

    def __init__(self, situation: Situation) -> None:
        self.parts: list[Part] = []
        self.opaque = ""
        self.may_linger = False
        self._situation = situation
        self._arguments = 0

    def follow(self, node: Node, folders: Folders, piped: str | None) -> tuple[Folders, Folders]:
        """The folders after success, and after failure.

        `piped` is the text of the pipeline before the node, such as `curl x | `, which a word-for-word rule includes.
        It is None where no such text says all that the node gets, so that only the whole command can be remembered.
        """
        if len(folders) > _MAX_FOLDERS:
            self._give_up("it may run in too many folders")
            folders = frozenset([_ANYWHERE])
        match node:
            case Simple():
                piped = piped if len(folders) == 1 else None
                return frozenset(self._simple(node, folder, piped) for folder in sorted(folders)), folders
            case nodes.Sequence(steps):
                succeeded = failed = folders
                for step in steps:
                    succeeded, failed = self.follow(step, succeeded | failed, piped)
                return succeeded, failed
            case nodes.Chain(first, rest):
                succeeded, failed = self.follow(first, folders, piped)
                for operator, step in rest:
                    if operator == "&&":
                        succeeded, then_failed = self.follow(step, succeeded, piped)
                        failed |= then_failed
                    else:
                        then_succeeded, failed = self.follow(step, failed, piped)
                        succeeded |= then_succeeded
                return succeeded, failed
            case nodes.Pipeline(members):
                for member in members:
                    self.follow(member, folders, piped if isinstance(member, Simple) or not piped else None)
                    if piped is not None and isinstance(member, Simple) and len(piped) < _MAX_PIPED_CHARS:
                        piped += f"{member.source} | "
                    else:
                        piped = None
            case nodes.Negated(body):
                succeeded, failed = self.follow(body, folders, piped)
                return failed, succeeded
            case nodes.Subshell(body, in_background):
                self.may_linger |= in_background
                self.follow(body, folders, piped)
            case nodes.Redirected(body, redirects):
                self.follow(Simple(redirects=redirects), folders, None)
                succeeded, failed = self.follow(body, folders, None)
                return succeeded, failed | folders
            case nodes.Opaque(commands):
                self._give_up("it uses shell syntax that is not followed")
                for command in commands:
                    self.follow(command, frozenset([_ANYWHERE]), None)
        return folders, folders

    def _site(self, folder: str) -> Site:
        return Site(folder or self._situation.bounds.workspace[0].real, self._situation)

    def _give_up(self, why: str) -> None:
        self.opaque = self.opaque or why

    def _follow_inner(self, word: Word, folder: str, piped: str | None) -> None:
        for piece in word.pieces:
            if isinstance(piece, nodes.Substitution):
                self.follow(piece.script, frozenset([folder]), "" if piped == "" else None)
            elif isinstance(piece, nodes.Opaque):
                self.follow(piece, frozenset([folder]), None)

    def _expand(self, words: list[Word], folder: str, part: Part, piped: str | None) -> list[Argument]:
        arguments: list[Argument] = []
        for word in words:
            self._follow_inner(word, folder, piped)
            listed = len(part.readings)
            arguments += (found := expand(word, self._site(folder), part.readings))
            self._arguments += len(found) + len(part.readings) - listed
            if self._arguments > MAX_ARGUMENTS:
                raise Unclear(f"it has more than {MAX_ARGUMENTS:,} arguments")
        return arguments

    def _value(self, word: Word, folder: str, piped: str | None) -> Argument:
        self._follow_inner(word, folder, piped)
        return expand_value(word, self._site(folder))

    def _simple(self, command: Simple, folder: str, piped: str | None) -> str:
        """The folder after success."""
        if len(self.parts) >= MAX_PARTS:
            raise Unclear(f"it has more than {MAX_PARTS:,} parts")
        self.parts.append(part := Part(command.source))
        place, site, bounds = len(self.parts) - 1, self._site(folder), self._situation.bounds
        real = site.locate(".").real
        if piped is not None:
            where = f"cd {shlex.quote(places.shown(real, bounds))} && " if real != bounds.workspace[0].real else ""
            part.exact = where + piped + part.text
        arguments = self._expand(command.words, folder, part, piped)
        settings = [(name, self._value(word, folder, piped)) for name, word in command.assignments]
        after = self._run(arguments, settings, folder, part) if arguments else folder
        if not arguments and (unsafe := [name for name, value in settings if not is_harmless(name, value)]):
            self._give_up(f"it sets {brief(unsafe[0])}")
        for redirect in command.redirects:
            self._redirect(redirect, folder, part, piped)
        # A program that does more than read works on its folder, and a wider rule is only about the workspace.
        if part.does_more and not places.in_workspace(real, bounds):
            part.narrow("it runs outside the workspace")
            part.readings.append(site.reading("."))
        if folder == _ANYWHERE:
            self.parts[place] = Part(part.text, spellings=part.spellings)
            return _ANYWHERE
        return after

    def _run(self, arguments: list[Argument], settings: list[tuple[str, Argument]], folder: str, part: Part) -> str:
        site = self._site(folder)
        words = [argument.text for argument in arguments]
        part.spellings = [words]
        is_plain = not settings and all(argument.kind == "literal" for argument in arguments)
        if is_plain and (after := self._builtin(words, site, part)):
            return after
        wrappers_are_installed = True
        while (length := wrapper_length(arguments)) and len(part.spellings) < _MAX_WRAPPERS:
            wrappers_are_installed = wrappers_are_installed and is_installed(arguments[0].text, site)
            takes_settings, arguments = arguments[0].text == "env", arguments[length:]
            while takes_settings and len(arguments) > 1 and arguments[0].kind == "literal" and "=" in arguments[0].text:
                name, _, value = arguments[0].text.partition("=")
                settings, arguments = [*settings, (name, Argument(value))], arguments[1:]
            part.spellings.append([argument.text for argument in arguments])
        programs.judge(arguments, part, site)
        if arguments[0].kind == "literal" and ("/" in arguments[0].text or is_installed(arguments[0].text, site)):
            part.words = [argument.text for argument in takewhile(lambda each: each.kind == "literal", arguments)]
        part.spellings += spellings([argument.text for argument in arguments])
        if part.does_more and (arguments[0].kind != "literal" or arguments[0].text in _CHANGE_THE_SHELL):
            self._give_up(part.does_more)
        if unsafe := [name for name, value in settings if not is_harmless(name, value)]:
            part.narrow(f"it sets {brief(unsafe[0])}")
        if not wrappers_are_installed:
            part.narrow(f"{brief(words[0])} is not the installed program")
        if unsafe or not wrappers_are_installed:
            part.words = []
        return _ANYWHERE if arguments[0].text in ("cd", "pushd", "popd") else folder

    def _builtin(self, words: list[str], site: Site, part: Part) -> str | None:
        """The folder after one of the builtins whose changes we follow."""
        environment = self._situation.environment
        match words:
            case [name, *_] if f"BASH_FUNC_{name}%%" in environment:
                return None
            case ["cd", path] | ["cd", "--", path] if path and not path.startswith("-"):
                if environment.get("CDPATH") and not re.match(r"/|\.\.?(?:/|$)", path):
                    return None
                file = site.locate(path)
                # bash takes `..` by its spelling, and by the disk only if that leads nowhere.
                if site.locate(file.spelled).real != file.real:
                    return None
                part.readings.append(replace(site.reading(path), is_folder=True))
                return file.spelled
            case ["set", *options] if _SHELL_OPTIONS.fullmatch(" ".join(options) + " ") and " " not in "".join(options):
                return site.folder
            case ["export", *settings] if settings:
                pairs = [setting.partition("=")[::2] for setting in settings]
                if all(value and is_harmless(name, Argument(value)) for name, value in pairs):
                    return site.folder
        return None

    def _redirect(self, redirect: Redirect, folder: str, part: Part, piped: str | None) -> None:
        site = self._site(folder)
        operator, is_input = redirect.operator, redirect.operator.startswith("<")
        # With other descriptors, a file that was opened for reading can be opened again, for writing, as /dev/stdout.
        if redirect.descriptor not in (("", "0") if is_input else ("", "1", "2")) or operator in ("<&", "<>"):
            self._give_up("it opens descriptors of its own")
        if operator.startswith("<<"):
            text = self._value(redirect.body or redirect.target, folder, piped)
            if text.kind == "unknown":
                part.narrow("its input holds a variable that may be secret")
            if part.spellings and any(program_name(words[0]) in SHELLS for words in part.spellings):
                part.spellings += rough_spellings(text.text)
            return
        match self._expand([redirect.target], folder, part, piped):
            case [Argument("1" | "2" | "-", "literal")] if operator == ">&":
                pass
            case [Argument("/dev/null", "literal")]:
                pass
            case [Argument("/dev/stdout" | "/dev/stderr", "literal")] if not is_input:
                pass
            case [Argument(path, "literal")] if path.startswith(("/dev/tcp/", "/dev/udp/")):
                part.narrow("it opens a connection")
            case [Argument(path, "literal")] if is_input:
                part.readings.append(site.reading(path))
            case [Argument(path, "literal")]:
                part.writes.append(site.locate(path))
            case _:
                part.narrow("the file that it redirects is only known when it runs")
