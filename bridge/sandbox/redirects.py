"""Leading tools to our copies of their settings, where a copy cannot be shown in its file's place. It blocks."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from bridge.sandbox import settings
from bridge.sandbox.copies import Copies
from bridge.sandbox.toolchains import paths_in
from bridge.workspace.git import Git, Repository
from bridge.workspace.links import small_text

_NPM = "npm_config_userconfig"
# By the end of the file's usual path. uv has such a variable too, but with it would ignore the project's settings.
_VARIABLES = {"/.npmrc": _NPM, "/pip.conf": "PIP_CONFIG_FILE", "/go/env": "GOENV"}
# cargo does without a lock that it may not open, but not without one that it cannot find.
_LOCKS = (("CARGO_HOME", ".cargo", ".package-cache .package-cache-mutate .global-cache"),)
_PNPM_STORE = (("PNPM_HOME", "Library/pnpm", "store"),)


@dataclass
class Redirects:
    variables: dict[str, str] = field(default_factory=dict)
    ours: list[str] = field(default_factory=list)  # Files that those name, besides the copies.
    # No variable leads away from these. If one looked absent, a tool would silently turn to the public index.
    refused: list[str] = field(default_factory=list)


def may_lead_to_index(command: str, *, runs_programs: bool) -> bool:
    """git would take our copy for every repository's index, so the command must stay in the one that it starts in."""
    return not (runs_programs or re.search(r"\b(?:cd|pushd|GIT_\w+)\b|-C|--git-dir|--work-tree", command))


def redirect(
    command: str,
    copies: Mapping[str, str],
    env: Mapping[str, str],
    home: str,
    cwd: str,
    git: Git,
    repositories: Collection[Repository],
    folder: Copies,
) -> Redirects:
    own = {f"{each.shared}/config" for each in repositories}
    found, led = Redirects(), set(own)
    for variable, path in _named_by_variables(env, home):
        if path in copies and variable not in found.variables:
            found.variables[variable] = copies[path]
            led.add(path)
    if (of_project := f"{cwd}/.npmrc") in copies:  # npm passes over a file that it may not open, without a word.
        users = next(path for variable, path in _named_by_variables(env, home) if variable.lower() == _NPM)
        found.ours.append(
            file := folder.holding(f"{small_text(copies.get(users, users))}\n{small_text(copies[of_project])}")
        )
        found.variables = {name: value for name, value in found.variables.items() if name.lower() != _NPM} | {
            _NPM: file
        }
        led.add(of_project)
    if (
        "pnpm" in command
    ):  # It must fail on the user's store. It would make another, which the user's pnpm then refuses.
        store = next(paths_in(_PNPM_STORE, env, home))
        found.variables |= {"npm_config_store_dir": store, "pnpm_config_store_dir": store}
    for index in {f"{each.own}/index" for each in repositories}.intersection(copies):
        found.variables["GIT_INDEX_FILE"] = copies[index]
        led.add(index)
    of_git = {os.path.realpath(path) for path in settings.of_git(git, repositories or [None])}
    if not (of_git | own).isdisjoint(copies):
        found.ours.append(file := folder.holding(_for_git(copies, git, repositories)))
        found.variables["GIT_CONFIG_GLOBAL"] = file
    found.refused = [path for path in copies if path not in led | of_git]
    found.refused += map(os.path.realpath, paths_in(_LOCKS, env, home))
    return found


def _named_by_variables(env: Mapping[str, str], home: str) -> list[tuple[str, str]]:
    """Files of settings by their real paths, each with a variable that names it or could. The user's own come first."""
    files = settings.of_tools(env, home)
    named = [(variable, path) for variable, path in env.items() if path in files]
    taken = {variable.lower() for variable, _ in named}
    usual = ((variable, path) for path in files for end, variable in _VARIABLES.items() if path.endswith(end))
    return [
        (variable, os.path.realpath(path))
        for variable, path in (*named, *(u for u in usual if u[0].lower() not in taken))
    ]


def _for_git(copies: Mapping[str, str], git: Git, repositories: Collection[Repository]) -> str:
    """Settings that include each file that applies, since a copy's own relative includes lead nowhere."""
    sections: dict[tuple[str, str], None] = {}
    places: Sequence[Repository | None] = sorted(repositories)
    for repository in places or [None]:
        with suppress(OSError):
            for is_users, file, key, _ in git.settings(repository):
                if key.startswith(("include.", "includeif.")):
                    continue
                path, section = os.path.realpath(file), "include"
                if repository and not is_users:
                    section = "includeIf " + _quoted("gitdir:" + re.sub(r"[*?[\\]", r"\\\g<0>", repository.own))
                entry = section, copies.get(path, path)
                sections[entry] = sections.pop(entry, None)  # A file counts where its last setting did.
    in_order = sorted(sections, key=lambda entry: entry[0] != "include")
    return "".join(f"[{section}]\npath = {_quoted(path)}\n" for section, path in in_order)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
