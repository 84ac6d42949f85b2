"""Tokens grouped as bash groups them.

tree-sitter's own grouping is not used: it hangs a redirection on a whole list, and takes the words after one for
more targets.
"""

import re
from itertools import count

from bridge.permissions.shell import nodes
from bridge.permissions.shell.nodes import Node, Opaque, Redirect, Text, Unclear, Word
from bridge.permissions.shell.tokens import MAX_TOKENS, Lexer, Token

MAX_CHARS = 1_000_000
MAX_DEPTH = 12

_NOT_FOLLOWED = frozenset(
    "if then elif else fi for while until do done case esac select function coproc in [[ ]] ! }".split()
)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(=|\+=|\[)", re.ASCII)


def parse(command: str) -> Node:
    if len(command) > MAX_CHARS:
        raise Unclear(f"it is longer than {MAX_CHARS:,} characters")
    scripts = count()

    def parse_at(text: str, depth: int) -> Node:
        if depth > MAX_DEPTH or next(scripts) > MAX_TOKENS // 10:
            raise Unclear("it has too many substitutions")
        lexer = Lexer(text, lambda inner: parse_at(inner, depth + 1), is_inner=depth > 0)
        return _Grammar(lexer.tokens(), depth).whole()

    return parse_at(command, 0)


class _Grammar:
    """Owns the tokens that are still to be read, in reverse order. Each method reads one of bash's constructs."""

    def __init__(self, tokens: list[Token], depth: int) -> None:
        self._ahead = tokens[::-1]
        self._depth = depth

    def whole(self) -> Node:
        script = self._script()
        if self._ahead:
            raise Unclear("it does not parse")
        return script

    def _next(self) -> str:
        """The next operator or word as it is written, so that a quoted keyword is none."""
        token = self._ahead[-1] if self._ahead else ""
        return token if isinstance(token, str) else token.source if isinstance(token, Word) else ""

    def _take(self, *wanted: str) -> str:
        found = self._next()
        if found not in wanted:
            return ""
        self._ahead.pop()
        return found

    def _expect(self, *wanted: str) -> None:
        if not self._take(*wanted):
            raise Unclear("it does not parse")

    def _skip_lines(self) -> None:
        while self._take("\n"):
            pass

    def _script(self, *closer: str) -> Node:
        steps: list[Node] = []
        self._skip_lines()
        while self._ahead and self._next() not in (")", "}"):
            step = self._chain()
            separator = self._take(";", "&", "\n")
            steps.append(nodes.Subshell(step, in_background=True) if separator == "&" else step)
            if not separator:
                break
            self._skip_lines()
        if closer:
            self._expect(*closer)
        return nodes.Sequence(tuple(steps))

    def _chain(self) -> Node:
        first, rest = self._pipeline(), []
        while operator := self._take("&&", "||"):
            self._skip_lines()
            rest.append((operator, self._pipeline()))
        return nodes.Chain(first, tuple(rest)) if rest else first

    def _pipeline(self) -> Node:
        negated = self._take("!")
        if self._take("time"):
            self._take("-p")
        members = [self._command()]
        while self._take("|", "|&"):
            self._skip_lines()
            members.append(self._command())
        pipeline = nodes.Pipeline(tuple(members)) if len(members) > 1 else members[0]
        return nodes.Negated(pipeline) if negated else pipeline

    def _command(self) -> Node:
        if self._ahead and isinstance(self._ahead[-1], Opaque):
            body: Node = self._ahead[-1]
            self._ahead.pop()
        elif opener := self._take("(", "{"):
            body = self._compound(opener)
        else:
            return self._simple()
        redirects = []
        while self._ahead and isinstance(redirect := self._ahead[-1], Redirect):
            redirects.append(redirect)
            self._ahead.pop()
        return nodes.Redirected(body, redirects) if redirects else body

    def _compound(self, opener: str) -> Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise Unclear("it is nested too deeply")
        node = nodes.Subshell(self._script(")")) if opener == "(" else self._script("}")
        self._depth -= 1
        return node

    def _simple(self) -> Node:
        if self._next() in _NOT_FOLLOWED:
            raise Unclear("it does not parse")
        command = nodes.Simple()
        while self._ahead and isinstance(token := self._ahead[-1], Word | Redirect):
            self._ahead.pop()
            if isinstance(token, Redirect):
                command.redirects.append(token)
            elif command.words or not (found := _ASSIGNMENT.match(token.source)):
                command.words.append(token)
            elif found[2] == "=" and isinstance(first := token.pieces[0], Text):
                pieces = (Text(first.text[found.end() :], False), *token.pieces[1:])
                command.assignments.append((found[1], Word(token.source[found.end() :], pieces)))
            else:
                command.words.append(Word(token.source, (Opaque(), *token.pieces)))
        if not (command.assignments or command.words or command.redirects):
            raise Unclear("it does not parse")
        return command
