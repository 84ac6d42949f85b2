"""Prompt templates and skills, which rpi's RPC mode does not list."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from msgspec import Struct

from bridge.jsonrpc.framing import sendable
from bridge.rpi.reader import Reader, Unusable, read_text
from bridge.rpi.resource_files import skill_files, template_files
from bridge.rpi.settings import ProjectSettings, ResourceKind, Settings

MAX_FRONT_MATTER_CHARS = 64 * 1024  # PyYAML takes seconds over a megabyte.
_MAX_HINTS = 32  # YAML's aliases could repeat one long word thousands of times.
ODD_SPACES = str.maketrans({"\t": "  ", "\u00a0": " "})  # Typed, or pasted from a web page.
FRONT_MATTER = r"(?s)\A\s*+---[ \t]*+\n(.*?\n)??---[ \t]*+(?:\n|\Z)"
_PLAIN_VALUE_WITH_COLON = r"(?m)^([\w-]++): ++(?![\"'{|>])(?=.*(?:: |\] \S))(.*)"
_NAME = r"(?m)^name:(.*)"


class Resource(Struct, frozen=True):
    name: str
    path: Path
    description: str
    argument_hint: str
    body: str
    problem: str = ""  # Why the file cannot be used. It is still listed, so that the user finds out.


def find_templates(settings: Settings, *, trusted: bool = False) -> dict[str, Resource]:
    found: dict[str, Resource] = {}
    if not settings.has_flag("--no-prompt-templates"):
        of_project, of_user = _files(settings, "prompts", template_files, trusted)
        for file in (*of_project, *of_user):
            if file.stem not in found:
                found[file.stem] = read_resource(file, file.stem)
    return found


def find_skills(settings: Settings, *, trusted: bool = False) -> dict[str, Resource]:
    found: dict[str, Resource] = {}
    if not settings.has_flag("--no-skills"):
        of_project, of_user = _files(settings, "skills", skill_files, trusted)
        # As the model is told: rpi puts the skills that we hand it after the user's own.
        for file in (*of_project, *of_user) if trusted else (*of_user, *of_project):
            skill = read_resource(file, file.parent.name)
            if skill.description or file.name == "SKILL.md":
                found.setdefault(skill.name, skill)
    return found


def _files(
    settings: Settings, kind: ResourceKind, find: Callable[[Iterable[Path], Reader], Iterator[Path]], trusted: bool
) -> tuple[Iterable[Path], Iterable[Path]]:
    cwd = settings.cwd.resolve()
    of_flags = find(settings.flag_folders(kind), Reader(cwd, may_leave=True))
    of_user = chain(find(settings.searched_user_folders(kind), Reader()), of_flags)
    if not trusted and settings.rpi_trusts_project() is False:
        return (), of_user
    reader = Reader(cwd, may_leave=trusted)
    return find(ProjectSettings.read(cwd, reader).folders(kind), reader), of_user


def skill_name(file: Path, text: str) -> str:
    """Without YAML, for what runs before a session opens."""
    front = re.match(FRONT_MATTER, text)
    named = re.search(_NAME, front[1] or "") if front else None
    return named[1].strip().strip("\"'") if named else file.parent.name


def read_resource(file: Path, default_name: str) -> Resource:
    try:
        text = read_text(file)
        front = re.match(FRONT_MATTER, text)
        fields = _parse_yaml(front[1], file) if front and front[1] else {}
    except Unusable as problem:
        return Resource(default_name, file, "", "", "", str(problem))
    body = text[front.end() :] if front else text
    name = fields.get("name") or default_name
    return Resource(name, file, fields.get("description", ""), fields.get("argument-hint", ""), body.strip())


def _parse_yaml(text: str, file: Path) -> dict[str, str]:
    if len(text) > MAX_FRONT_MATTER_CHARS:
        raise Unusable(f"The front matter of {file} is over {MAX_FRONT_MATTER_CHARS:,} characters. Make it shorter.")
    import yaml

    # People write `description: Review: quickly` and `argument-hint: [a] [b]`, which are not YAML; rpi allows it.
    lenient = re.sub(_PLAIN_VALUE_WITH_COLON, lambda line: f"{line[1]}: |-\n  {line[2]}", text.translate(ODD_SPACES))
    try:
        fields = yaml.load(lenient, yaml.BaseLoader)  # Every scalar stays text: `name: 2024`, `description: no`.
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:  # The last two for `"\UFFFFFFFF"`.
        raise Unusable(f"The front matter of {file} is not YAML: {' '.join(str(error).split())}") from None
    if not isinstance(fields, dict):
        return {}
    if isinstance(hint := fields.get("argument-hint"), list):
        fields["argument-hint"] = " ".join(f"[{word}]" for word in hint[:_MAX_HINTS] if isinstance(word, str))
    texts = ((key, fields.get(key)) for key in ("name", "description", "argument-hint"))
    # An escape such as `"\ud800"` gives text that cannot be sent.
    return {key: sendable(value.strip()) for key, value in texts if isinstance(value, str)}
