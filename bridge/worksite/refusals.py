"""Telling the model what the sandbox has withheld from a command, when its output shows a refusal. It blocks.

The exit status says nothing, because so many commands end in `| tail`.
"""

import os
import re
from collections.abc import Iterable, Mapping

from bridge.sandbox.view import View
from bridge.workspace.paths import is_below

HOW_TO_LEAVE = "If the sandbox is in the way, run it with `outside_sandbox: true`, which asks the user."

_NOT_WRITTEN = re.compile(
    r"(?im)^.*(?:read-?only (?:file ?system|database)|resource busy|\bEROFS\b|\bEBUSY\b|operation not permitted).*"
)
_NOT_FOUND = re.compile(r"(?im)^.*(?:no such file|\bENOENT\b|not found|cannot find|can't open|does not exist).*")
_NO_NETWORK = re.compile(
    r"(?i)could(?: not|n't) resolve|name resolution|name or service not known|network is unreachable|dial tcp"
    r"|\bENOTFOUND\b|\bEAI_AGAIN\b|\bENETUNREACH\b|UnknownHostException|dns error"
)
_PATH = re.compile(r"""(?<![\w.])(?:~|\.\.)?/[^\s'"`:,;()<>]{1,300}""")
_MAX_LINES, _MAX_LINE_CHARS, _MAX_NAMED = 20, 1000, 5


def explain_refusal(printed: str, view: View, unheld: Mapping[str, str], cwd: str, *, failed: bool) -> str:
    """One sentence or two, or nothing."""
    if lines := _lines(_NOT_WRITTEN, printed):
        return _why_not_written(lines, view, unheld, cwd)
    spelled = _PATH.findall(_lines(_NOT_FOUND, printed))
    paths = (os.path.normpath(os.path.join(cwd, re.sub("^~", view.home, path))) for path in spelled[:_MAX_LINES])
    if hidden := [path for path in paths if _is_hidden(path, view)]:
        return f"{_named(hidden, cwd)} exists, but the sandbox does not show it. {HOW_TO_LEAVE}"
    if _NO_NETWORK.search(printed):
        return f"The sandbox has no network. {HOW_TO_LEAVE}"
    # A program may report a file that it cannot write in words of its own.
    named = [path for path in view.unheld if os.path.basename(path) in printed]
    return _about_unheld(named, unheld, cwd) if named and failed else ""


def _lines(pattern: re.Pattern[str], printed: str) -> str:
    cut = "\n".join(line[:_MAX_LINE_CHARS] for line in printed.split("\n"))
    return "\n".join(pattern.findall(cut)[-_MAX_LINES:])


def _why_not_written(lines: str, view: View, unheld: Mapping[str, str], cwd: str) -> str:
    def named(paths: Iterable[str]) -> list[str]:
        return [path for path in paths if re.search(rf"(?<![\w.-]){re.escape(os.path.basename(path))}(?![\w-])", lines)]

    if not view.writable:
        return f"This command ran in a sandbox where it could write only $TMPDIR. {HOW_TO_LEAVE}"
    if paths := named(view.unheld):
        return _about_unheld(paths, unheld, cwd)
    protected = [*view.guarded, *view.secret_files, *view.secret_folders]
    holding = named(view.pinned)
    if paths := named(protected) or [path for path in protected if is_below(path, holding)]:
        return f"The sandbox keeps {_named(paths, cwd)} from being changed, moved or removed. {HOW_TO_LEAVE}"
    if paths := [path for path in view.unheld if is_below(path, holding) or not _PATH.search(lines)]:
        return _about_unheld(paths, unheld, cwd)
    return f"The sandbox lets a command write only the workspace and $TMPDIR. {HOW_TO_LEAVE}"


def _about_unheld(paths: list[str], unheld: Mapping[str, str], cwd: str) -> str:
    why = next((why for path, why in unheld.items() if is_below(paths[0], [path])), "no copy of it is kept")
    return (
        f"{_named(paths, cwd)} is read-only, because /undo could not bring it back: {why}. "
        "To change it, run the command with that path in `beyond_undo`, which asks the user."
    )


def _is_hidden(path: str, view: View) -> bool:
    real = os.path.realpath(path)
    return os.path.exists(real) and not view.shows(real) and not is_below(real, ("/dev", "/proc")) and real != "/"


def _named(paths: list[str], cwd: str) -> str:
    names = [os.path.relpath(path, cwd) if is_below(path, [cwd]) else path for path in dict.fromkeys(paths)]
    return ", ".join(map(repr, names[:_MAX_NAMED])) + (" and more" if names[_MAX_NAMED:] else "")
