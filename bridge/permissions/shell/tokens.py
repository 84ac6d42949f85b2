"""Words and operators, from tree-sitter's leaves.

tree-sitter-bash is made for editors, and differs from bash: it splits a word at an escaped line break, takes a
carriage return for a blank, and leaves some characters out of its tree. So every character is accounted for here: what
lies between two leaves must be blank to bash, and each word's quoting is read again from its text.
"""

import re
import sys
from collections.abc import Callable, Iterator
from functools import cache

import tree_sitter
import tree_sitter_bash

from bridge.permissions.shell.here_documents import read_document, without_documents
from bridge.permissions.shell.nodes import Node, Opaque, Piece, Redirect, Substitution, Text, Unclear, Variable, Word

Token = str | Word | Redirect | Opaque  # A string is an operator or a line break.

_HAS_OLD_BASH = sys.platform == "darwin"
MAX_TOKENS = 5_000
MAX_SYNTAX_CHARS = 100_000
_MAX_PIPES_OR_BRACKETS = 1_000

_STATEMENTS = frozenset(
    "program list pipeline redirected_statement command negated_command subshell compound_statement "
    "file_redirect herestring_redirect "
    "declaration_command unset_command variable_assignments test_command unary_expression "
    "binary_expression".split()
)
_NOT_FOLLOWED = frozenset(
    "if_statement for_statement while_statement case_statement function_definition c_style_for_statement".split()
)
_OPERATOR = re.compile(r"&>>|<<<|<<-|;;&|&&|\|\||\|&|;;|;&|\(\(|<<|>>|<&|>&|<>|>\||&>|[<>]\(|[;&|()<>]")
_REST_OF_LINE = re.compile(r"(?:[ \t]|\\\n)*+\n")
_PLAIN = re.compile(r"""[^\x00-\x20'"\\$`;&|()<>]+""")
_PLAIN_IN_QUOTES = re.compile(r'[^"\\$`]+')
_PLAIN_IN_DOCUMENT = re.compile(r"[^\\$`]+")
_SINGLE_QUOTED = re.compile(r"'([^']*)'")
_C_QUOTED = re.compile(r"\$'((?:[^'\\]|\\.)*+)'", re.DOTALL)
_C_ESCAPE = re.compile(r"\\(?:x([2-7][0-9a-fA-F])|(1[0-7]{2}|0[4-7][0-7])|(.))", re.DOTALL)
_C_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "e": "\x1b", "\\": "\\", "'": "'", '"': '"'}
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*+|[\d?$!#@*-])|\{([A-Za-z_]\w*)\})(?!\\\n)", re.ASCII)
_LONE_DOLLAR = re.compile(r"""\$(?![\w{(\[?$!#@*-]|\\\n)""")
_BACKQUOTED = re.compile(r"`([^`\\]*)`")
_BRACKETED = re.compile(r"""\((?:[^()'"`\\\n]|"[^()'"`\\\n$]*+")*+\)""")
_SHORT_SUBSTITUTION = re.compile(r"\$\(([^()]*+)\)")


@cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())


def _parse(text: str) -> tree_sitter.Node:
    # With one byte for each character, the parser's offsets are ours.
    shown = re.sub(r"[^\x00-\x7f]", "%", without_documents(text))
    # The parser's time and memory grow with the square of a pipeline or a pattern that ends badly.
    if any(shown.count(mark) > _MAX_PIPES_OR_BRACKETS for mark in "|([{"):
        raise Unclear(f"it has more than {_MAX_PIPES_OR_BRACKETS:,} pipes or brackets")
    if len(shown) - shown.count(" ") > MAX_SYNTAX_CHARS:
        raise Unclear(f"it is longer than {MAX_SYNTAX_CHARS:,} characters, not counting here-documents")
    return tree_sitter.Parser(_language()).parse(shown.encode()).root_node


class Lexer:
    """Owns one text, and how far it has been read. `parse_inner` takes apart the text of a substitution."""

    def __init__(self, text: str, parse_inner: Callable[[str], Node], *, is_inner: bool) -> None:
        root = _parse(text)
        if root.has_error or "\0" in text:
            raise Unclear("it does not parse")
        self._text, self._root = text, root
        self._parse_inner, self._is_inner = parse_inner, is_inner
        self._at = 0
        self._tokens: list[Token] = []
        self._redirect: tuple[str, str] | None = None  # Its target comes next.
        self._document: Redirect | None = None  # Its body starts on the next line.

    def tokens(self) -> list[Token]:
        word_start = None
        for node in self._leaves():
            start, end = node.start_byte, node.end_byte
            source = self._text[start:end]
            is_operator = not node.is_named and source[:1] in tuple(";&|()<>")
            is_word = not (is_operator or node.type == "comment" or _is_not_followed(node))
            if word_start is not None and is_word and start == self._at:
                self._at = end
                continue
            descriptor = ""
            if word_start is not None:
                before = self._text[word_start : self._at]
                if start == self._at and source[0] in "<>" and re.fullmatch(r"[0-9]+|\{.*\}", before):
                    descriptor = before
                else:
                    self._add_word(word_start)
                word_start = None
            self._skip_to(start)
            if self._document and "\n" in source:
                raise Unclear("bash may start its here-document elsewhere")
            if is_word:
                word_start = start
            elif is_operator:
                end = self._add_operator(descriptor, start, end)
            elif node.type != "comment":
                self._add(self._opaque(node))
            elif self._is_inner or self._text[start - 1 : start] not in ("", " ", "\t", "\n") or "\n" in source:
                raise Unclear("bash may not take its # for a comment")
            self._at = end
        if word_start is not None:
            self._add_word(word_start)
        self._skip_to(len(self._text))
        if self._redirect or self._document:
            raise Unclear("a redirection is not complete")
        return self._tokens

    def _leaves(self) -> Iterator[tree_sitter.Node]:
        waiting = [self._root]
        while waiting:
            node = waiting.pop()
            if node.type in _STATEMENTS and not _is_not_followed(node):
                waiting += reversed(node.children)
            elif node.end_byte > node.start_byte:
                yield node

    def _add(self, token: Token) -> None:
        if self._redirect:
            raise Unclear("a redirection is not complete")
        if len(self._tokens) == MAX_TOKENS:
            raise Unclear(f"it has more than {MAX_TOKENS:,} words")
        self._tokens.append(token)

    def _skip_to(self, start: int) -> None:
        if self._document and (line_end := _REST_OF_LINE.match(self._text, self._at, start)):
            self._read_document(self._document, line_end.end())
        gap = self._text[self._at : start]
        blanks = gap.replace("\\\n", "")
        if start < self._at or blanks.strip(" \t\n") or (gap and not blanks):
            raise Unclear("bash may split its words differently")
        if "\n" in blanks:
            self._add("\n")

    def _add_operator(self, descriptor: str, start: int, end: int) -> int:
        """Returns where the operator ends."""
        found = _OPERATOR.match(self._text, start)
        assert found
        if found[0] in ("<<", "<<-"):  # The parser was shown a single `<`.
            end = found.end()
        operator, rest = found[0], self._text[found.end() : end]
        if operator in (">&", "<&") and rest == "-" and not self._redirect:
            self._add(Redirect(descriptor, operator, Word(rest, (Text(rest, False),))))
        elif found.end() != end or operator.endswith("(") != (operator == "(") or self._redirect:
            raise Unclear("bash may read its operators differently")
        elif "<" in operator or ">" in operator:
            self._redirect = descriptor, operator
        else:
            self._add(operator)
        return end

    def _add_word(self, start: int) -> None:
        word = Word(self._text[start : self._at], tuple(self._pieces(start, self._at)))
        if word.source.startswith("#"):
            raise Unclear("bash may take its # for a comment")
        if self._document and "\n" in word.source:
            raise Unclear("bash may start its here-document elsewhere")
        if not self._redirect:
            self._add(word)
            return
        redirect, self._redirect = Redirect(*self._redirect, word), None
        self._add(redirect)
        if redirect.operator in ("<<", "<<-"):
            if self._document:
                raise Unclear("it has two here-documents on one line")
            self._document = redirect

    def _read_document(self, redirect: Redirect, start: int) -> None:
        document = read_document(self._text, start, redirect.operator, redirect.target.source)
        if not document:
            raise Unclear("its here-document does not end")
        # bash joins the continued lines of an unquoted document before it looks for the end. In a substitution, it also
        # ends one at a line that only starts with the delimiter, and macOS's bash 3.2 ends the substitution at the
        # first spare bracket. Our reading is nearly always right all the same, so it is kept, but not relied on.
        may_end_elsewhere = (not document.is_literal and "\\\n" in document.body) or (
            self._is_inner
            and (document.has_near_ending or (_HAS_OLD_BASH and ")" in _BRACKETED.sub("", document.body)))
        )
        pieces: list[Piece] = [Opaque()] if may_end_elsewhere else []
        if document.is_literal:
            pieces.append(Text(document.body, True))
        else:
            self._read_quoted(start, start + len(document.body), pieces, _PLAIN_IN_DOCUMENT)
        redirect.body = Word(self._text[start : document.end], tuple(pieces))
        self._document, self._at = None, document.end

    def _pieces(self, at: int, end: int) -> list[Piece]:
        text = self._text
        pieces: list[Piece] = []
        while at < end:
            if found := _PLAIN.match(text, at, end):
                pieces.append(Text(found[0], False))
            elif found := _SINGLE_QUOTED.match(text, at, end):
                pieces.append(Text(found[1], True))
            elif found := _C_QUOTED.match(text, at, end):
                pieces.append(_c_quoted(found[1]))
            elif text[at] == "\\" and at + 1 < end and text[at + 1] != "\n":
                pieces.append(Text(text[at + 1], True))
                at += 2
            elif text[at] == '"' or text.startswith('$"', at, end):
                pieces.append(Text("", True) if text[at] == '"' else Opaque())  # `$"…"` is translated.
                at = self._read_quoted(text.index('"', at) + 1, end, pieces, _PLAIN_IN_QUOTES) + 1
            else:
                at = self._read_expansion(at, end, pieces, quoted=False)
            at = found.end() if found else at
        if at > end:
            raise Unclear("bash may end its quotes elsewhere")
        return pieces

    def _read_quoted(self, at: int, end: int, pieces: list[Piece], plain: re.Pattern[str]) -> int:
        """Read what is in double quotes or in a here-document. Returns where that ends."""
        text = self._text
        while at < end:
            if found := plain.match(text, at, end):
                pieces.append(Text(found[0], True))
                at = found.end()
            elif text[at] == '"':
                break
            elif text[at] == "\\":
                escaped = text[at + 1 : at + 2]
                pieces.append(Text(escaped.strip("\n") if escaped in '$`"\\\n' else "\\" + escaped, True))
                at += 2
            elif (
                plain is _PLAIN_IN_DOCUMENT
                and text.startswith(("$(", "${", "$["), at)
                and not _VARIABLE.match(text, at)
            ):
                # The parser has not seen the document, and so cannot say where a longer expansion ends.
                found = _SHORT_SUBSTITUTION.match(text, at, end)
                pieces.append(Substitution(self._parse_inner(found[1]), True) if found else Opaque())
                at = found.end() if found else at + 2
            else:
                at = self._read_expansion(at, end, pieces, quoted=True)
        return at

    def _read_expansion(self, at: int, end: int, pieces: list[Piece], *, quoted: bool) -> int:
        text = self._text
        if found := _VARIABLE.match(text, at, end):
            pieces.append(Variable(found[1] or found[2], quoted))
        elif found := _LONE_DOLLAR.match(text, at, end):
            pieces.append(Text("$", True))
        elif found := _BACKQUOTED.match(text, at, end):
            pieces.append(Substitution(self._parse_inner(found[1]), quoted))
        if found:
            return found.end()
        opener = self._root.descendant_for_byte_range(at, at + 1)
        node = opener.parent if opener else None
        if not opener or not node or opener.type not in ("$(", "<(", ">(", "${", "$((", "$[") or node.end_byte > end:
            raise Unclear("bash may read its words differently")
        if opener.type in ("$(", "<(") and text[at + 2] != "(":
            script = self._parse_inner(text[at + 2 : node.end_byte - 1])
            pieces.append(Substitution(script, quoted, as_file=opener.type == "<("))
        else:
            pieces.append(self._opaque(node))
        return node.end_byte

    def _opaque(self, node: tree_sitter.Node) -> Opaque:
        commands = []
        waiting = list(node.children)
        while waiting:
            inner = waiting.pop()
            if inner.type == "command":
                commands.append(self._parse_inner(self._text[inner.start_byte : inner.end_byte]))
            else:
                waiting += inner.children
        return Opaque(tuple(reversed(commands)))


def _is_not_followed(node: tree_sitter.Node) -> bool:
    if node.type in ("test_command", "compound_statement"):
        return node.children[0].type in ("[[", "((")
    if node.type == "variable_assignment":
        return node.children[-1].type == "array"
    return node.type in _NOT_FOLLOWED


def _c_quoted(source: str) -> Piece:
    """What `$'…'` stands for. It is opaque if it has an escape that we do not know."""

    def character(escape: re.Match[str]) -> str:
        if escape[3]:
            return _C_LETTERS[escape[3]]
        return chr(int(escape[1], 16) if escape[1] else int(escape[2], 8))

    try:
        return Text(_C_ESCAPE.sub(character, source), True)
    except KeyError:
        return Opaque()
