"""The files of templates and skills, found as rpi finds them, but in bounded time and only where a reader may go."""

import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from bridge.rpi.reader import Reader

_MAX_FOLDERS = 2000
_MAX_DEPTH = 32
_MAX_IGNORE_RULES = 100
_IGNORE_FILES = (".gitignore", ".ignore", ".fdignore")

_Rule = tuple[str, bool]  # A pattern, and whether what it matches is ignored.


def template_files(places: Iterable[Path], reader: Reader) -> Iterator[Path]:
    for place in filter(reader.reaches, places):
        files = (place, *(place / name for name in names_in(place) if not name.startswith(".")))
        yield from (file for file in files if file.suffix.lower() == ".md" and reader.admits(file))


def skill_files(places: Iterable[Path], reader: Reader) -> Iterator[Path]:
    seen: set[str] = set()

    def walk(folder: Path, relative: str, above: tuple[str, ...], rules: list[_Rule]) -> Iterator[Path]:
        real = os.path.realpath(folder)
        if real in above:
            reader.loops.append(folder)
        if len(seen) > _MAX_FOLDERS or len(above) > _MAX_DEPTH:
            reader.stopped_short = True
            return
        if real in seen:
            return
        seen.add(real)
        if len(seen) > _MAX_FOLDERS:
            reader.problems.append(f"The search for skills stopped at {folder}, after {_MAX_FOLDERS} folders.")
        names = names_in(folder)
        for name in _IGNORE_FILES:
            if name in names and reader.admits(folder / name):
                rules = [*rules, *_rules(reader.text(folder / name) or "", relative)]
                reader.stopped_short |= len(rules) > _MAX_IGNORE_RULES
                del rules[_MAX_IGNORE_RULES:]
        if "SKILL.md" in names and os.path.isfile(folder / "SKILL.md") and not _ignored(f"{relative}SKILL.md", rules):
            if reader.admits(folder / "SKILL.md"):
                yield folder / "SKILL.md"
            return
        for name in names:
            entry = folder / name
            if name.startswith(".") or name == "node_modules" or _ignored(relative + name, rules):
                continue
            if os.path.isdir(entry):
                if reader.reaches(entry):
                    yield from walk(entry, f"{relative}{name}/", (*above, real), rules)
            elif not above and name.endswith(".md") and reader.admits(entry):
                yield entry

    for place in filter(reader.reaches, places):
        if os.path.isdir(place):
            yield from walk(place, "", (), [])
        elif place.suffix == ".md" and reader.admits(place):
            yield place


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _rules(text: str, relative: str) -> Iterator[_Rule]:
    for line in map(str.strip, text.split("\n")):
        pattern = line.removeprefix("!").strip("/")
        if pattern and len(pattern) < 256 and not line.startswith("#"):
            # Only `*` is special to rpi.
            yield (relative + pattern).replace("[", "[[]").replace("?", "[?]"), not line.startswith("!")


def _ignored(relative: str, rules: list[_Rule]) -> bool:
    name = relative.rpartition("/")[2]
    matching = (
        ignores for pattern, ignores in reversed(rules) if fnmatchcase(relative if "/" in pattern else name, pattern)
    )
    return next(matching, False)
