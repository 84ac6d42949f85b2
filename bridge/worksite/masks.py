"""Keeping the values of the secret files that programs may read out of what the model gets. It stops only accidents."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from anyio.to_thread import run_sync
from msgspec.structs import replace

from bridge.rpi.content import Part
from bridge.tools.tool import Arguments, CallFailed, ToolOutput
from bridge.workspace.git import Git, stamps
from bridge.workspace.links import files_in, small_text
from bridge.workspace.paths import relative_to
from bridge.workspace.tokens import passwords_in_urls

_SHORTEST = 12
_MAX_FILES = 200  # Of one secret folder.
_SETTING = re.compile(
    r"""[\s#;\ufeff-]*+(?:export\s+)?(?:"[^"]*+"|/?[\w./:@-]+?)\s*+(?:=(?!=*+\s*$)|:(?=[\s"]))\s*+(.*)"""
)
_QUOTED = re.compile(r"""(?<!\\)"((?:[^"\\]|\\.)*+)"(\s*+:)?|'([^']*+)'""")


def values_in(text: str) -> set[str]:
    """For `name=value` lines, YAML, JSON, keys and lists of words such as `.netrc`."""
    found = {value for line in text.splitlines() for value in _values_on(line)}
    found.update(*map(passwords_in_urls, list(found)))
    return {value for value in found if len(value) >= _SHORTEST}


def _values_on(line: str) -> Iterator[str]:
    setting = _SETTING.fullmatch(line)
    if not setting and line.lstrip("\ufeff \t").startswith(("#", ";", "[", "-----")) and '"' not in line:
        return
    rest = setting[1] if setting else line.strip("\ufeff")
    for double, is_name, single in _QUOTED.findall(rest):
        yield from () if is_name else (*(double or single).split("\\n"), re.sub(r"\\(.)", r"\1", double))
    if setting:
        yield re.split(r"\s#", rest, maxsplit=1)[0].strip().strip("\"'`,")
    elif not _QUOTED.search(rest):
        yield from (part.strip("\"',") for word in rest.split() for part in (word, word.rpartition(":")[2]))


class Masks:
    """Owns the values that those files have held in this session. `secrets` gives their paths, and may block.

    A value that is also in the project's path or in its last commit is no secret, and the model needs to see it.
    """

    def __init__(self, git: Git, root: str, secrets: Callable[[], Iterable[str]]) -> None:
        self._git = git
        self._root = root
        self._secrets = secrets
        self._marks: dict[str, str] = {}  # By value.
        self._is_public: dict[str, bool] = {}
        self._read: dict[str, object] = {}
        self._given: set[str] = set()  # The marks that the model has got.
        self._lock = threading.Lock()

    async def masked(self, output: ToolOutput) -> ToolOutput:
        """Programs may have put the values in any file or log, so this is for the result of every tool of ours."""

        def mask() -> list[Part]:
            with self._lock:
                self._read_values()
                return [self._mask(part) if isinstance(part, str) else part for part in output.parts]

        return replace(output, parts=await run_sync(mask))

    async def refuse_marks(self, arguments: Arguments) -> None:
        """Raises `CallFailed`. A model that writes back what it has read would put the mark in the value's place."""
        if (marks := self._given) and (mark := await run_sync(_first_mark_in, arguments, marks)):
            raise CallFailed(
                f"This did not run, because it holds {mark}, which only stands for a secret's value. "
                "Leave that part as it is, and change only the text around it."
            )

    def _read_values(self) -> None:
        for file in (file for path in self._secrets() for file in files_in(path, _MAX_FILES) or [path]):
            if self._read.get(file) != (now := stamps([file])):
                self._read[file] = now
                mark = f"[masked value from {relative_to(file, self._root) or file}]"
                self._marks = dict.fromkeys(values_in(small_text(file)), mark) | self._marks

    def _mask(self, text: str) -> str:
        present = [value for value in self._marks if value in text and value not in self._root]
        self._look_up([value for value in present if value not in self._is_public])
        if not (values := sorted((each for each in present if not self._is_public[each]), key=len, reverse=True)):
            return text
        self._given = self._given | {self._marks[value] for value in values}
        return re.sub("|".join(map(re.escape, values)), lambda found: self._marks[found[0]], text)

    def _look_up(self, values: Sequence[str]) -> None:
        committed = ""
        with suppress(OSError):
            if values:
                committed = self._git.ask(self._root, "grep", "-IFoh", "-f", "-", "HEAD", given="\n".join(values))
        self._is_public |= {value: value in committed for value in values}


def _first_mark_in(arguments: Arguments, marks: Iterable[str]) -> str:
    text = json.dumps(arguments)
    return next((mark for mark in marks if json.dumps(mark)[1:-1] in text), "")
