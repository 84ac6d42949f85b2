"""Which program a word finds, and which description is that program's."""

import os
import re
from functools import cache

from bridge.permissions import places
from bridge.permissions.labels import brief
from bridge.permissions.shell import git_commands, reading_programs, working_programs
from bridge.permissions.shell.parts import Site
from bridge.permissions.shell.spellings import program_name, starts_with

FORMS = {
    key: forms if isinstance(forms, tuple) else (forms,)
    for key, forms in {**reading_programs.READERS, **git_commands.GIT, **working_programs.TOOLS}.items()
}


def is_described(words: list[str]) -> bool:
    return " ".join(words) in FORMS and not any(" " in word for word in words)


def why_it_leaves(family: str) -> str:
    if family == "git clean":
        return "git clean deletes files that git does not track, and a checkpoint may not hold them"
    if family.startswith("git "):
        return f"{brief(family)} needs to write .git"
    return f"{brief(family)} needs your logins, or the rest of the machine"


@cache
def _keys_of(name: str) -> list[list[str]]:
    return sorted((key.split() for key in FORMS if key.split()[0] == name), key=len, reverse=True)


def family_of(words: list[str]) -> list[str]:
    """The described program and subcommand that the words call, with whatever flags."""
    if len(words) > 2 and program_name(words[0]) == "python" and words[1] == "-m":
        words = words[2:]
    return next((key for key in _keys_of(program_name(words[0])) if starts_with(words, key)), [])


def installed_path(program: str, site: Site) -> str | None:
    """The file that `PATH` finds. A relative folder on it is taken from the folder in which the part runs."""
    situation = site.situation
    folders = situation.environment.get("PATH", "").split(os.pathsep)
    if not places.is_untouchable(site.folder, situation.bounds):
        folders = [os.path.join(site.folder, folder) for folder in folders]
    return situation.disk.find_program(program, folders)


def is_installed(program: str, site: Site) -> bool:
    """Whether the word finds the program that it names, and not one that the project or the model put there."""
    situation = site.situation
    name = os.path.basename(program)
    if f"BASH_FUNC_{program}%%" in situation.environment or "PATH" not in situation.environment:
        return False
    # Rejections look past case and endings. Here `LS` or `ls.cmd` could be anybody's program.
    if name != program_name(name) and not re.fullmatch(r"python[\d.]+", name):
        return False
    path = installed_path(name, site)
    if path is None:
        return program == name  # bash will not find it either.
    file = site.locate(path)
    if program != name and site.locate(program).real != file.real:
        return False
    folder = site.locate(os.path.dirname(path)).real
    bounds = situation.bounds
    return not any(places.in_workspace(p, bounds) or places.in_scratch(p, situation) for p in (file.real, folder))


def runs_only_installed(program: str, site: Site) -> bool:
    """Whether the program, and any that it starts by name, is out of the model's reach."""
    situation = site.situation
    folders = (site.locate(folder).real for folder in situation.environment.get("PATH", "").split(os.pathsep))
    return is_installed(program, site) and not any(places.in_workspace(each, situation.bounds) for each in folders)
