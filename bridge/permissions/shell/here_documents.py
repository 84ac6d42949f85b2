"""Here-documents, found as bash finds them.

tree-sitter-bash fails on ordinary ones, such as `python - <<E 2>&1 | tail`, ends others too early, and takes
quadratic time on long lines. So it is shown a plain `<` and blanks in their place.
"""

import re
from dataclasses import dataclass

_DELIMITER = re.compile(r"""'([\w .!-]+)'|"([\w .!-]+)"|\\([\w.-]+)|([\w.-]+)""")
_OPENER = re.compile(rf"(?<!<)(<<-?)(?!<)[ \t]*+(?P<delimiter>{_DELIMITER.pattern})?")
_LINE_END = re.compile(r"(?<!\\)\n")
_MAX_MISSES = 20  # Each `<<` that starts no document costs a search of the whole text.


@dataclass(frozen=True)
class Document:
    body: str
    is_literal: bool
    end: int  # After its last line's delimiter.
    has_near_ending: bool  # A line of its body starts with the delimiter.


def read_document(text: str, start: int, operator: str, delimiter: str) -> Document | None:
    found = _DELIMITER.fullmatch(delimiter)
    if not found:
        return None
    name = re.escape(next(filter(None, found.groups())))
    indent = r"\t*+" if operator == "<<-" else ""
    last = re.compile(f"^{indent}{name}$", re.MULTILINE).search(text, start)
    if not last:
        return None
    body = text[start : last.start()]
    return Document(body, not found[4], last.end(), bool(re.search(f"^{indent}{name}", body, re.MULTILINE)))


def without_documents(text: str) -> str:
    """Text of the same length. A wrong guess does no harm, since the lexer reads each document again."""
    kept, at, misses = [], 0, 0
    while misses < _MAX_MISSES and (opener := _OPENER.search(text, at)):
        line_end = _LINE_END.search(text, opener.end())
        document = line_end and read_document(text, line_end.end(), opener[1], opener["delimiter"] or "")
        if line_end and document:
            kept += [text[at : line_end.end()], " " * (document.end - line_end.end())]
            at = document.end
        else:
            kept.append(text[at : opener.end()])
            at, misses = opener.end(), misses + 1
    return _OPENER.sub(
        lambda opener: "<".ljust(len(opener[1])) + opener[0][len(opener[1]) :], "".join(kept) + text[at:]
    )
