"""A command as bash would take it apart."""

from dataclasses import dataclass, field


class Unclear(Exception):
    """The text does not parse, is past a limit, or could mean one thing to the parser and another to bash."""


@dataclass(frozen=True)
class Text:
    text: str
    quoted: bool


@dataclass(frozen=True)
class Variable:
    name: str
    quoted: bool


@dataclass(frozen=True)
class Substitution:
    script: "Node"
    quoted: bool
    as_file: bool = False  # `<(…)`


@dataclass(frozen=True)
class Opaque:
    """Valid bash that we do not follow, such as a loop or `${a:-b}`, with the commands that show in it."""

    commands: tuple["Node", ...] = ()


Piece = Text | Variable | Substitution | Opaque


@dataclass(frozen=True)
class Word:
    source: str
    pieces: tuple[Piece, ...]


@dataclass
class Redirect:
    descriptor: str
    operator: str
    target: Word
    body: Word | None = None  # A here-document's, which is filled in when the end of its line is reached.

    @property
    def source(self) -> str:
        return f"{self.descriptor}{self.operator}{'' if self.operator.endswith('&') else ' '}{self.target.source}"


@dataclass
class Simple:
    assignments: list[tuple[str, Word]] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)

    @property
    def source(self) -> str:
        """The command word for word, with one space between words."""
        assignments = (f"{name}={value.source}" for name, value in self.assignments)
        line = " ".join([*assignments, *(part.source for part in self.words), *(r.source for r in self.redirects)])
        return "\n".join([line, *(redirect.body.source for redirect in self.redirects if redirect.body)])


@dataclass(frozen=True)
class Sequence:
    steps: tuple["Node", ...]


@dataclass(frozen=True)
class Chain:
    first: "Node"
    rest: tuple[tuple[str, "Node"], ...]  # Each with its `&&` or `||`.


@dataclass(frozen=True)
class Pipeline:
    members: tuple["Node", ...]


@dataclass(frozen=True)
class Negated:
    body: "Node"


@dataclass(frozen=True)
class Subshell:
    body: "Node"
    in_background: bool = False


@dataclass(frozen=True)
class Redirected:
    body: "Node"
    redirects: list[Redirect]


Node = Simple | Sequence | Chain | Pipeline | Negated | Subshell | Redirected | Opaque
