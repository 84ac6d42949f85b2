"""Finding and reading Markdown files with front matter, as other agents do."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from bridge.jsonrpc.framing import sendable
from bridge.rpi.reader import Reader
from bridge.rpi.resource_files import names_in
from bridge.rpi.resources import FRONT_MATTER, MAX_FRONT_MATTER_CHARS, ODD_SPACES

_MAX_FOLDERS = 500
_ENTRY = re.compile(r"(?m)^([\w-]++)[ ]*+:(.*+(?:\n(?:[ #-].*+|(?=\n)))*+)")


class MarkdownFile(Struct, frozen=True):
    file: Path
    entries: dict[str, str]  # Of its front matter, as they were written.
    body: str

    def value(self, key: str) -> object:
        return _value(self.entries.get(key, ""))

    def text(self, key: str) -> str:
        """On one line. What looks like a list, such as `[file] [branch]`, is given as it was written."""
        value = self.value(key)
        words = value if isinstance(value, str) else self.entries[key]
        return " ".join(sendable(words).split())


def read_markdown(file: Path, reader: Reader) -> MarkdownFile | None:
    """Such front matter is often not YAML as a whole, as when a description quotes a dialogue. Each entry may be."""
    if (text := reader.text(file)) is None:
        return None
    if not (front := re.match(FRONT_MATTER, text)):
        return MarkdownFile(file, {}, text.strip())
    if front.end() > MAX_FRONT_MATTER_CHARS:
        reader.problems.append(f"The front matter of {file} is over {MAX_FRONT_MATTER_CHARS:,} characters. Shorten it.")
        return None
    entries = dict(reversed(_ENTRY.findall((front[1] or "").translate(ODD_SPACES))))
    return MarkdownFile(file, entries, text[front.end() :].strip())


@lru_cache(maxsize=4096)  # The files are read before each prompt, and PyYAML is slow.
def _value(written: str) -> object:
    if not written.strip():
        return ""
    import yaml

    try:
        return yaml.load(f"key: {written}", yaml.BaseLoader)["key"]
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return written.strip()


def markdown_files(places: Iterable[Path], reader: Reader) -> Iterator[tuple[Path, Path]]:
    """Each with the place that it lies in, the shallowest first."""
    seen: set[str] = set()
    for place in filter(reader.reaches, places):
        folders = deque([place])
        while folders:
            folder = folders.popleft()
            if (real := os.path.realpath(folder)) in seen:
                continue
            seen.add(real)
            if len(seen) > _MAX_FOLDERS:
                reader.problems.append(f"The search of {place} stopped after {_MAX_FOLDERS} folders.")
                return
            for entry in (folder / name for name in names_in(folder) if not name.startswith(".")):
                if os.path.isdir(entry):
                    folders.extend(filter(reader.reaches, [entry]))
                elif entry.suffix.lower() == ".md" and reader.admits(entry):
                    yield place, entry
