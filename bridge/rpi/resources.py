"""Finding the user's prompt templates and skills, which rpi's RPC mode does not list."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bridge.rpi.settings import Settings
from bridge.rpi_flags import has_flag

MAX_FILE_BYTES = 4 * 1024 * 1024
_ODD_SPACES = str.maketrans({"\t": "  ", "\u00a0": " "})  # Typed, or pasted from a web page.
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)
_PLAIN_VALUE_WITH_COLON = re.compile(r"^([\w-]+): +(?![\"'{|>])(.*(?:: |\] \S).*)$", re.MULTILINE)


@dataclass(frozen=True)
class Resource:
    name: str
    path: Path
    description: str
    argument_hint: str
    body: str
    problem: str = ""  # Why the file cannot be used. It is still listed, so that the user finds out.


def find_templates(settings: Settings) -> dict[str, Resource]:
    found: dict[str, Resource] = {}
    if not has_flag(settings.config.rpi_args, "--no-prompt-templates", "-np"):
        for place in settings.folders("prompts"):
            for file in _markdown_in(place):
                if file.stem not in found:
                    found[file.stem] = read_resource(file, file.stem)
    return found


def find_skills(settings: Settings) -> dict[str, Resource]:
    found: dict[str, Resource] = {}
    if not has_flag(settings.config.rpi_args, "--no-skills", "-ns"):
        for place in settings.folders("skills"):
            for file in _skill_files(place, set(), top=True):
                skill = read_resource(file, file.parent.name)
                if skill.description or file.name == "SKILL.md":
                    found.setdefault(skill.name, skill)
    return found


def read_resource(file: Path, default_name: str) -> Resource:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
        text = file.read_text(encoding="utf-8-sig")
        if "\0" in text:  # UTF-16 without a byte-order mark.
            raise UnicodeError
        front = _FRONT_MATTER.match(text)
        fields = _parse_yaml(front[1]) if front and front[1] else {}
    except UnicodeError:
        return Resource(default_name, file, "", "", "", f"{file} is not UTF-8. Save it as UTF-8.")
    except (OSError, ValueError) as error:
        return Resource(default_name, file, "", "", "", f"{file} cannot be read: {error}")
    body = text[front.end() :] if front else text
    name = fields.get("name") or default_name
    return Resource(name, file, fields.get("description", ""), fields.get("argument-hint", ""), body.strip())


def _parse_yaml(text: str) -> dict[str, str]:
    import yaml

    # People write `description: Review: quickly` and `argument-hint: [a] [b]`, which are not YAML; rpi allows it.
    lenient = _PLAIN_VALUE_WITH_COLON.sub(lambda line: f"{line[1]}: |-\n  {line[2]}", text.translate(_ODD_SPACES))
    try:
        fields = yaml.load(lenient, yaml.BaseLoader)  # Every scalar stays text: `name: 2024`, `description: no`.
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"its front matter is not YAML ({' '.join(str(error).split())})") from None
    if not isinstance(fields, dict):
        return {}
    if isinstance(hint := fields.get("argument-hint"), list):
        fields["argument-hint"] = " ".join(f"[{word}]" for word in hint if isinstance(word, str))
    return {key: value.strip() for key, value in fields.items() if isinstance(value, str)}


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError:
        return []


def _markdown_in(place: Path) -> list[Path]:
    return [file for file in (place, *_entries(place)) if file.suffix.lower() == ".md" and os.path.isfile(file)]


def _skill_files(place: Path, seen: set[str], *, top: bool = False) -> Iterator[Path]:
    if (real := os.path.realpath(place)) in seen:  # Links can form a loop.
        return
    seen.add(real)
    if os.path.isfile(place / "SKILL.md"):
        yield place / "SKILL.md"
        return
    if top:
        yield from _markdown_in(place)
    for entry in _entries(place):
        if entry.name != "node_modules" and os.path.isdir(entry):
            yield from _skill_files(entry, seen)
