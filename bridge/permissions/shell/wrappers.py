"""What may stand before a program and leave it the same program: harmless variables, and wrappers."""

import re

from bridge.permissions.shell.parts import Argument

# Each runs the words after it as they are.
_WRAPPER = re.compile(r"(?:timeout (?:-k [\d.]+[smh]? )?[\d.]+[smh]?|nice(?: -n \d+)?|env|command|stdbuf -[oe][L0]) ")
# Setting one of these changes how a program reports, and not what it runs.
_HARMLESS_VARIABLES = frozenset(
    "CI NO_COLOR FORCE_COLOR CLICOLOR COLUMNS LC_ALL LC_COLLATE LANG TZ NODE_ENV RAILS_ENV MIX_ENV DEBUG RUST_LOG "
    "RUST_BACKTRACE CARGO_TERM_COLOR CGO_ENABLED PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONHASHSEED "
    "GOOS GOARCH".split()
)


def is_harmless(name: str, value: Argument) -> bool:
    # In some encodings a backslash or a quote can be half of a character, and bash would then read on differently.
    allowed = r"C|POSIX|\w+\.(?i:utf-?8)" if name.startswith(("LC_", "LANG")) else r"[\w.,:*=-]*"
    return name in _HARMLESS_VARIABLES and value.kind == "literal" and bool(re.fullmatch(allowed, value.text))


def wrapper_length(arguments: list[Argument]) -> int:
    """How many words at the start belong to a wrapper, such as the two of `timeout 5`."""
    head = [a.text if a.kind == "literal" and " " not in a.text else "?" for a in arguments[:5]]
    wrapper = _WRAPPER.match(" ".join(head))
    length = wrapper[0].count(" ") if wrapper else 0
    return length if length and not arguments[length].text.startswith("-") else 0
