"""The arguments that bash would make of a word."""

import re
from fnmatch import fnmatchcase

from bridge.permissions.shell.nodes import Node, Redirect, Sequence, Simple, Substitution, Text, Variable, Word
from bridge.permissions.shell.parts import Argument, Reading, Site

MAX_MATCHES = 5_000
_MAX_BRACED = 64

# Any other variable may hold a secret. None of these is among those that a command may set and still be followed.
_PUBLIC_VARIABLES = frozenset(
    "HOME USER LOGNAME PATH SHELL TERM TMPDIR VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV PYTHONPATH "
    "GOPATH GOROOT CARGO_HOME JAVA_HOME EDITOR".split()
)
# A word's mask is its text with this in the place of each character that is quoted, and so means nothing to bash.
_QUOTED = "\0"
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_WILD = re.compile(r"[*?\[]")


def expand(word: Word, site: Site, listed: list[Reading]) -> list[Argument]:
    """The folders that a pattern lists are added to `listed`."""
    joined = _join(word, site)
    if isinstance(joined, Argument):
        return [joined]
    text, mask = joined
    if not text and all(isinstance(piece, Variable) and not piece.quoted for piece in word.pieces):
        return []
    unknown = [Argument(word.source, "unknown")]
    alternatives = [(text, mask)]
    if _has_braces(mask):
        alternatives = _unbrace(text, mask)
        # Braces are expanded first, so that their result can be a tilde, or part of a variable's name.
        if "~" in mask or "$" in word.source or not alternatives:
            return unknown
    arguments: list[Argument] = []
    for text, mask in alternatives:
        matches = _glob(text, mask, site, listed) if _is_pattern(mask) else [Argument(text)]
        if matches is None:
            return unknown
        arguments += matches
    return arguments


def expand_value(word: Word, site: Site) -> Argument:
    """The value of an assignment, or a command's input: neither is split into words, nor matched against files."""
    joined = _join(word, site, splits=False)
    if isinstance(joined, Argument):
        return joined
    if "~" in joined[1]:
        return Argument(word.source, "unknown")
    return Argument(joined[0])


def _join(word: Word, site: Site, *, splits: bool = True) -> tuple[str, str] | Argument:
    """The word's text and its mask, or else as much as can be said about it."""
    unknown = Argument(word.source, "unknown")
    texts, masks, has_output = [], [], False
    for piece in word.pieces:
        value: str | None
        match piece:
            case Text(text, quoted):
                texts.append(text)
                masks.append(_QUOTED * len(text) if quoted else text)
                continue
            case Substitution(as_file=True) if len(word.pieces) == 1:
                return Argument("/dev/null")  # A pipe, whose writer is judged by itself.
            case Substitution(script, quoted, as_file=False):
                value = _document_printed_by(script, site)
            case Variable("PWD", quoted):
                value = site.folder
            case Variable("?", quoted):
                value, quoted = None, True  # A number.
            case Variable(name, quoted) if name in _PUBLIC_VARIABLES and name in site.situation.environment:
                value = site.situation.environment[name]
            case _:
                return unknown
        if splits and not quoted and (value is None or re.search(r"[\s*?\[\]\\]", value)):
            return unknown
        has_output = has_output or value is None
        texts.append(value or "")
        masks.append(_QUOTED * len(value or ""))
    text, mask = "".join(texts), "".join(masks)
    if has_output:
        return unknown if splits and (_is_pattern(mask) or _has_braces(mask)) else Argument(word.source, "output")
    if mask.startswith("~"):
        home = site.situation.home
        if not home or word.source.partition("/")[0] != "~":
            return unknown
        return home + text[1:], _QUOTED * len(home) + mask[1:]
    if re.search("[=:]~", mask) and re.match(r"\w+[=+\[]", mask):  # It looks like an assignment, so bash expands it.
        return unknown
    return text, mask


def _document_printed_by(script: Node, site: Site) -> str | None:
    """For `$(cat <<'EOF' … EOF)`, which is how models write a message of several lines."""
    match script:
        case Sequence([Simple([], [Word("cat")], [Redirect("", "<<", _, Word() as body)])]):
            if (text := expand_value(body, site)).kind == "literal":
                return text.text.rstrip("\n")
    return None


def _is_pattern(mask: str) -> bool:
    return "*" in mask or "?" in mask or "]" in mask.partition("[")[2]


def _has_braces(mask: str) -> bool:
    inside = mask.partition("{")[2].rpartition("}")[0]
    return "," in inside or ".." in inside


def _unbrace(text: str, mask: str) -> list[tuple[str, str]]:
    """Empty unless all its braces are plain lists, side by side."""
    if re.search("[{}]", _BRACES.sub("", mask[:1000])) or len(mask) > 1000:
        return []
    words, at = [("", "")], 0
    for braces in _BRACES.finditer(mask):
        choices, start = [], braces.start(1)
        for choice in braces[1].split(","):
            choices.append(
                (text[at : braces.start()] + text[start : start + len(choice)], mask[at : braces.start()] + choice)
            )
            start += len(choice) + 1
        words, at = [(t + more, m + masked) for t, m in words for more, masked in choices], braces.end()
        if len(words) > _MAX_BRACED:
            return []
    words = [(t + text[at:], m + mask[at:]) for t, m in words]
    return words if all(t for t, _ in words) else []


def _glob(text: str, mask: str, site: Site, listed: list[Reading]) -> list[Argument] | None:
    """At least the files that bash would find, and the pattern itself, which it passes on if it finds none."""
    if len(text) > 1000 or "\\" in text or not {"BASHOPTS", "GLOBIGNORE"}.isdisjoint(site.situation.environment):
        return None
    paths, at = [""], 0
    for name in text.split("/"):
        masked, separator = mask[at : at + len(name)], "/" if at else ""
        at += len(name) + 1
        if not _WILD.search(masked):
            paths = [path + separator + name for path in paths]
            continue
        pattern, found = _widened(name, masked), list[str]()
        for path in paths:
            folder = site.reading(path + separator or ".")
            if not folder.is_folder and site.exists(folder.file):
                continue
            listed.append(Reading(folder.file, is_folder=True))
            names = site.situation.disk.names_in(folder.file.real) if folder.is_folder else ()
            if names is None:
                return None
            # Before version 5.2, `.*` matches these two as well.
            visible = [*names, ".", ".."] if name.startswith(".") else [n for n in names if not n.startswith(".")]
            found += [path + separator + n for n in visible if fnmatchcase(n, pattern)]
            if len(found) > MAX_MATCHES:
                return None
        paths = found
    may_be_flag = bool(_WILD.match(mask))
    matches = sorted(paths)
    # Only with `*` in the last name alone do we know that bash finds these too, and so drops the pattern itself.
    if not matches or re.search(r"[?\[]", mask) or "/" in text[mask.index("*") :]:
        matches.append(text)
    return [Argument(path, "match", may_be_flag) for path in dict.fromkeys(matches)]


def _widened(name: str, mask: str) -> str:
    """What `?` and brackets match depends on the locale, so they are taken to match anything."""
    pattern = ""
    for character, masked in zip(name, mask, strict=True):
        if masked == "[":
            return pattern + "*"
        pattern += "*" if masked in "*?" else f"[{character}]" if character in "*?[" else character
    return pattern
