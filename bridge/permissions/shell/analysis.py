"""Following a command from part to part, with the folder and the variables that each would have."""

import os
import re
import shlex
from dataclasses import dataclass, replace

from bridge.permissions import places
from bridge.permissions.labels import brief
from bridge.permissions.shell import nodes, programs
from bridge.permissions.shell.catalogue import is_installed
from bridge.permissions.shell.expansion import expand, expand_value
from bridge.permissions.shell.nodes import Node, Redirect, Simple, Unclear, Word
from bridge.permissions.shell.parts import Argument, Part, Site
from bridge.permissions.shell.spellings import SHELLS, deletes, program_name, rough_spellings, spellings
from bridge.permissions.shell.state import State, States, after_unfollowed, guessing, in_order
from bridge.permissions.shell.syntax import parse
from bridge.permissions.shell.wrappers import OWN_VARIABLE, is_harmless, wrapper_length
from bridge.permissions.situation import Situation

MAX_PARTS = 1_000  # A loop's body counts once for each round.
MAX_ARGUMENTS = 20_000
MAX_EXPANDED_CHARS = 10_000_000
_MAX_STATES = 16
_MAX_PIPED_CHARS = 10_000
_MAX_WRAPPERS = 10

# In a use that is not known to be safe, each of these builtins can change what the parts after it mean.
_CHANGE_THE_SHELL = frozenset(
    "alias bind break builtin caller command compgen complete compopt continue declare dirs enable eval exec export "
    "fc getopts hash history let local logout mapfile popd printf pushd read readarray readonly return set shift "
    "shopt test [ trap typeset umask unalias unset wait cd".split()
)
_SHELL_OPTIONS = re.compile(r"(?:[-+][eux]+ |[-+][eux]*o (?:pipefail|errexit|nounset|xtrace) )+")


@dataclass(frozen=True)
class Analysis:
    parts: list[Part]
    unclear: str = ""  # Why it could not be taken apart.
    doubt: str = ""  # Why its parts may not be all that it does.


def analyse(command: str, situation: Situation) -> Analysis:
    root = situation.bounds.workspace[0].real
    inherited = situation.environment.get("PWD", "")
    # bash keeps the spelling that it inherits, if that leads to the folder in which it starts.
    start = inherited if os.path.isabs(inherited) and places.locate(inherited, situation).real == root else root
    walk = _Walk(situation)
    try:
        walk.follow_traps(frozenset().union(*walk.follow(parse(command), frozenset([State(start)]), "")))
    except Unclear as error:
        return Analysis([*walk.parts, Part(command, spellings=list(rough_spellings(command)))], unclear=str(error))
    return Analysis(walk.parts, doubt=walk.doubt)


class _Walk:
    """Owns the parts found so far, while it follows every state that may arise."""

    def __init__(self, situation: Situation) -> None:
        self.parts: list[Part] = []
        self.doubt = ""
        self._situation = situation
        self._arguments = 0
        self._characters = 0
        self._has_shell_options = False
        self._traps: list[Node] = []
        self._states_under_traps: set[State] = set()

    def follow_traps(self, last: States) -> None:
        """The shell can end at any point after a `trap`, so its script may run in any state since."""
        while self._traps:
            self.follow(self._traps.pop(), last | self._states_under_traps, None)

    def follow(self, node: Node, states: States, piped: str | None) -> tuple[States, States]:
        """The states after success, and after failure.

        `piped` is the text of the pipeline before the node, such as `curl x | `, which a word-for-word rule includes.
        It is None where no such text says all that the node gets, so that only the whole command can be remembered.
        """
        if len(states) > _MAX_STATES:
            self._doubt("it may run in too many folders")
            states = guessing(frozenset(in_order(states)[:1]))
        match node:
            case Simple():
                ends = [self._simple(node, state, piped if len(states) == 1 else None) for state in in_order(states)]
                return frozenset(end[0] for end in ends), frozenset(state for end in ends for state in end[1])
            case nodes.Sequence(steps):
                succeeded = failed = states
                for step in steps:
                    succeeded, failed = self.follow(step, succeeded | failed, piped)
                return succeeded, failed
            case nodes.Chain(first, rest):
                succeeded, failed = self.follow(first, states, piped)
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
                    self.follow(member, states, piped if isinstance(member, Simple) or not piped else None)
                    if piped is not None and isinstance(member, Simple) and len(piped) < _MAX_PIPED_CHARS:
                        piped += f"{member.source} | "
                    else:
                        piped = None
            case nodes.Negated(body):
                succeeded, failed = self.follow(body, states, piped)
                return failed, succeeded
            case nodes.Subshell(body):
                self.follow(body, states, piped)
            case nodes.Redirected(body, redirects):
                self.follow(Simple(redirects=redirects), states, None)
                succeeded, failed = self.follow(body, states, None)
                return succeeded, failed | states
            case nodes.If(condition, then, otherwise):
                succeeded, failed = self.follow(condition, states, piped)
                states = frozenset().union(*self.follow(then, succeeded, piped), *self.follow(otherwise, failed, piped))
            case nodes.For():
                states = frozenset().union(*(self._for(node, state) for state in in_order(states)))
            case nodes.While(body):
                after = frozenset().union(*self.follow(body, states, None))
                if after != states:
                    self._doubt("a loop changes its folder or its variables")
                states = after_unfollowed(states, after)
            case nodes.Opaque(commands):
                self._doubt("it uses shell syntax that is not followed")
                for command in commands:  # They may run in any order. Those of a function run later, and anywhere.
                    known = len(self.parts)
                    after = frozenset().union(*self.follow(command, states, None))
                    states = after_unfollowed(states, after)
                    for part in self.parts[known:]:
                        part.deletes_unknown = part.deletes_unknown or any(map(deletes, part.spellings))
        return states, states

    def _site(self, state: State) -> Site:
        return Site(state.folder, self._situation, state.is_guess)

    def _count(self, text: str) -> None:
        """A loop repeats its text, and `a=$a$a` doubles it, so a short command can stand for a huge one."""
        self._characters += len(text)
        if self._characters > MAX_EXPANDED_CHARS:
            raise Unclear(f"it is longer than {MAX_EXPANDED_CHARS:,} characters once it is expanded")

    def _doubt(self, why: str) -> None:
        self.doubt = self.doubt or why

    def _new_part(self, text: str) -> Part:
        if len(self.parts) >= MAX_PARTS:
            raise Unclear(f"it has more than {MAX_PARTS:,} parts")
        self._count(text)
        self.parts.append(Part(text))
        return self.parts[-1]

    def _follow_inner(self, word: Word, state: State, piped: str | None) -> None:
        for piece in word.pieces:
            if isinstance(piece, nodes.Substitution):
                self.follow(piece.script, frozenset([state]), "" if piped == "" else None)
            elif isinstance(piece, nodes.Opaque):
                self.follow(piece, frozenset([state]), None)

    def _expand(self, words: list[Word], state: State, part: Part, piped: str | None) -> list[Argument]:
        arguments: list[Argument] = []
        variables, site = dict(state.variables), self._site(state)
        for word in words:
            self._follow_inner(word, state, piped)
            listed = len(part.readings)
            found = expand(word, variables, site, part.readings)
            for argument in found:
                self._count(argument.text)
            arguments += found
            self._arguments += len(found) + len(part.readings) - listed
            if self._arguments > MAX_ARGUMENTS:
                raise Unclear(f"it has more than {MAX_ARGUMENTS:,} arguments")
        return arguments

    def _value(self, word: Word, state: State, piped: str | None) -> Argument:
        self._follow_inner(word, state, piped)
        value = expand_value(word, dict(state.variables), self._site(state))
        self._count(value.text)
        return value

    def _for(self, loop: nodes.For, state: State) -> States:
        part = self._new_part(" ".join(["for", loop.variable, "in", *(word.source for word in loop.words)]))
        states = frozenset([state])
        values = self._expand(list(loop.words), state, part, None)
        for value in values:
            entered = frozenset(self._assign(before, loop.variable, value) for before in states)
            left = frozenset().union(*self.follow(loop.body, entered, None))
            if value.kind == "match" and left != entered:  # We know neither how many files match, nor their order.
                self._doubt("a loop changes its folder or its variables")
            states = left
        if any(value.kind == "match" for value in values):
            return frozenset(after.setting(loop.variable, Argument("", "output")) for after in states)
        if not values:
            self.follow(nodes.Opaque((loop.body,)), states, None)
        return states

    def _assign(self, state: State, name: str, value: Argument) -> State:
        """A variable is the command's own if its name means nothing to bash, and no program will see it."""
        is_exported = name.upper() in map(str.upper, self._situation.environment)
        is_own = not is_exported and OWN_VARIABLE.fullmatch(name) and value.kind != "unknown"
        if not is_own and not is_harmless(name, value):
            self._doubt(f"it sets {brief(name)}")
        return state.setting(name, value)

    def _simple(self, command: Simple, state: State, piped: str | None) -> tuple[State, list[State]]:
        """The state after success, and those after failure."""
        part = self._new_part(command.source)
        if self._traps:
            self._states_under_traps.add(state)
        site = self._site(state)
        folder = site.locate(".").real
        if piped is not None and not state.variables:
            moved = folder != self._situation.bounds.workspace[0].real
            where = f"cd {shlex.quote(places.shown(folder, self._situation.bounds))} && " if moved else ""
            part.exact = where + piped + part.text
        arguments = self._expand(command.words, state, part, piped)
        after, settings = state, []
        for name, word in command.assignments:
            value = self._value(word, after, piped)
            settings.append((name, value))
            after = after.setting(name, value) if arguments else self._assign(after, name, value)
        if command.assignments and command.redirects and not arguments:
            self._doubt("it sets a variable beside a redirection")
        if arguments:
            after = self._run(arguments, settings, state, part)
        for redirect in command.redirects:
            self._redirect(redirect, state, part, piped)
        # A program that does more than read works on its folder, and a wider rule is only about the workspace.
        if part.does_more and not places.in_workspace(folder, self._situation.bounds):
            part.narrow("it runs outside the workspace")
            part.readings.append(site.reading("."))
        if not arguments:  # An assignment takes effect even if a substitution in it fails.
            return after, [after]
        return after, [state] if arguments[0].text == "cd" else [state, after]

    def _run(self, arguments: list[Argument], settings: list[tuple[str, Argument]], state: State, part: Part) -> State:
        site = self._site(state)
        words = [argument.text for argument in arguments]
        part.spellings = [words]
        is_literal = all(argument.kind == "literal" for argument in arguments)
        if is_literal and not settings and (after := self._builtin(words, state, part)):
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
        part.spellings += spellings([argument.text for argument in arguments])
        if part.deletes_unknown and is_literal and words[0] == "trap" and len(words) > 2 and words[1][:1] != "-":
            self._traps.append(parse(words[1]))
            part.deletes_unknown = False
        # After `shopt -s globstar` or `dotglob`, a pattern stands for more files than we have found.
        self._has_shell_options = self._has_shell_options or arguments[0].text == "shopt"
        if self._has_shell_options and any(argument.kind == "match" for argument in arguments):
            part.deletes_unknown = part.deletes_unknown or any(map(deletes, part.spellings))
        if part.does_more and (arguments[0].kind != "literal" or arguments[0].text in _CHANGE_THE_SHELL):
            self._doubt(part.does_more)
        if unsafe := [name for name, value in settings if not is_harmless(name, value)]:
            part.narrow(f"it sets {brief(unsafe[0])}")
        if not wrappers_are_installed:
            part.narrow(f"{brief(words[0])} is not the installed program")
        if arguments[0].text in ("cd", "pushd", "popd"):
            return replace(state, is_guess=True)
        if part.does_more and arguments[0].text in _CHANGE_THE_SHELL:  # Such as `read f` or `export f=x`.
            return state.forgetting({word.partition("=")[0] for word in words})
        return state

    def _builtin(self, words: list[str], state: State, part: Part) -> State | None:
        """The state after one of the builtins whose changes we follow."""
        environment = self._situation.environment
        match words:
            case [name, *_] if f"BASH_FUNC_{name}%%" in environment:
                return None
            case ["cd", path] | ["cd", "--", path] if path and not path.startswith("-"):
                if environment.get("CDPATH") and not re.match(r"/|\.\.?(?:/|$)", path):
                    return None
                site = self._site(state)
                file = site.locate(path)
                # bash takes `..` by its spelling, and by the disk only if that leads nowhere.
                if site.locate(file.spelled).real != file.real:
                    return None
                part.readings.append(replace(site.reading(path), is_folder=True))
                return replace(state, folder=file.spelled, is_guess=state.is_guess and not os.path.isabs(path))
            case ["set", *options] if _SHELL_OPTIONS.fullmatch(" ".join(options) + " ") and " " not in "".join(options):
                return state
            case ["export", *settings] if settings:
                pairs = [setting.partition("=")[::2] for setting in settings]
                if all(value and is_harmless(name, Argument(value)) for name, value in pairs):
                    for name, value in pairs:
                        state = state.setting(name, Argument(value))
                    return state
        return None

    def _redirect(self, redirect: Redirect, state: State, part: Part, piped: str | None) -> None:
        site = self._site(state)
        operator, is_input = redirect.operator, redirect.operator.startswith("<")
        # With other descriptors, a file that was opened for reading can be opened again, for writing, as /dev/stdout.
        if redirect.descriptor not in (("", "0") if is_input else ("", "1", "2")) or operator in ("<&", "<>"):
            self._doubt("it opens descriptors of its own")
        if operator.startswith("<<"):
            text = self._value(redirect.body or redirect.target, state, piped)
            if text.kind == "unknown":
                part.narrow("its input holds a variable that may be secret")
            if part.spellings and any(program_name(words[0]) in SHELLS for words in part.spellings):
                script = list(rough_spellings(text.text))
                part.spellings += script
                part.deletes_unknown = part.deletes_unknown or any(map(deletes, script))
            return
        match self._expand([redirect.target], state, part, piped):
            case [Argument("1" | "2" | "-", "literal")] if operator == ">&":
                pass
            case [Argument("/dev/null", "literal")]:
                pass
            case [Argument("/dev/stdout" | "/dev/stderr", "literal")] if not is_input:
                pass
            case [Argument(path, "literal")] if path.startswith(("/dev/tcp/", "/dev/udp/")):
                part.narrow("it opens a connection")
                part.leaves = "it needs the network"
            case [Argument(path, "literal")] if is_input:
                part.readings.append(site.reading(path))
            case [Argument(path, "literal")]:
                part.writes.append(file := site.locate(path))
                if not operator.endswith(">>"):
                    part.overwrite(file, site)
            case _:
                part.narrow("the file that it redirects is only known when it runs")
