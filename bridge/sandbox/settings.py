"""The user's settings that tools need in order to give the same result. Some people keep a token in them."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from bridge.sandbox.toolchains import Places, paths_in
from bridge.workspace import tokens
from bridge.workspace.git import Git, Repository
from bridge.workspace.guarded import is_secret_path
from bridge.workspace.links import small_text

Cleaner = Callable[[str], str]  # Takes the tokens out of a file's text.

_OF_TOOLS: dict[Cleaner, Places] = {
    tokens.without_tokens: (
        ("HOME", "", ".gitconfig .npmrc .pip/pip.conf .bunfig.toml Library/Preferences/pnpm/rc"),
        ("XDG_CONFIG_HOME", ".config", "pnpm/rc pypoetry/config.toml .bunfig.toml"),
        ("XDG_CONFIG_HOME", ".config", "git/config go/env mise/config.toml pip/pip.conf uv/uv.toml ruff/ruff.toml"),
        ("CARGO_HOME", ".cargo", "config config.toml"),
        ("", "Library/Application Support", "go/env pip/pip.conf"),
    ),
    tokens.spaced_without_tokens: (("HOME", "", ".yarnrc .yarnrc.yml .bundle/config .gemrc .condarc"),),
    tokens.maven_without_tokens: (("HOME", "", ".m2/settings.xml .m2/toolchains.xml"),),
    tokens.gradle_without_tokens: (("GRADLE_USER_HOME", ".gradle", "gradle.properties"),),
}
_NAME_SETTINGS = "PIP_CONFIG_FILE UV_CONFIG_FILE NPM_CONFIG_USERCONFIG NPM_CONFIG_GLOBALCONFIG GOENV".split()
_NAME_CERTIFICATES = re.compile(r"\w*(?:CERT|CERT_FILE|CA_BUNDLE|CA_CERTS|CAINFO|CAFILE)")
_NAME_GITS_FILES = (
    "core.excludesfile",
    "core.attributesfile",
    "blame.ignorerevsfile",
    "diff.orderfile",
    "mailmap.file",
)
_SOURCED = re.compile(r"""(?:^|[\s;&|{(])\\?(?:source|\.)[ \t]+([^\s;&|)]+)""")
_NAMED = re.compile(r"""["']?(?:~|\$\{?\w+\}?"?|(?<![^\s<]))/[^\s;&|)]+""")
_ASSIGNED = re.compile(r"(?m)^[ \t]*(?:export[ \t]+)?(\w+)=([^\s;]+)")
_VARIABLE = re.compile(r"^~(?=/)|(?<=:)~(?=/)|\$\{?(\w+)\}?")
_MAX_FILES = 50


def of_tools(env: Mapping[str, str], home: str) -> dict[str, Cleaner]:
    """Whether or not they exist."""
    found = {path: cleaner for cleaner, places in _OF_TOOLS.items() for path in paths_in(places, env, home)}
    for name, path in env.items():
        if os.path.isabs(path) and name.upper() in _NAME_SETTINGS:
            found[path] = tokens.without_tokens
        elif os.path.isabs(path) and _NAME_CERTIFICATES.fullmatch(name.upper()):
            found[path] = tokens.only_certificates
    return found


def of_git(git: Git, repositories: Iterable[Repository | None]) -> dict[str, Cleaner]:
    """The files that git's settings come from or name. None stands for the user's own settings."""
    found: dict[str, Cleaner] = {}
    for repository in repositories:
        with suppress(OSError):
            settings, folder = git.settings(repository), repository.top if repository else "/"
            named = (git.path_in(each.value, folder) for each in settings if each.key in _NAME_GITS_FILES)
            found |= dict.fromkeys(named, str) | dict.fromkeys(git.settings_files(settings), tokens.without_tokens)
    return {path: cleaner for path, cleaner in found.items() if not is_secret_path(os.path.realpath(path))}


class Prefix:
    """What rpi's `shellCommandPrefix` reads: the files that it names, and those that they `source` in turn.

    `is_the_users` is false for a file that a confined command could have written.
    """

    def __init__(self, script: str, env: Mapping[str, str], is_the_users: Callable[[str], bool]) -> None:
        self.script = script
        self.files: dict[str, Cleaner] = {}  # Whether or not they exist.
        self.program_folders: list[str] = []  # Those that it puts on PATH.
        self.hidden_variables: list[str] = []
        self._env = dict(env)
        waiting = list(self._paths_in(script, _NAMED))
        for path in waiting:
            if path in self.files or len(self.files) >= _MAX_FILES or not is_the_users(path):
                continue
            text, is_secret = small_text(path), is_secret_path(path) or is_secret_path(os.path.realpath(path))
            self.files[path] = (lambda _: "") if is_secret else tokens.script_without_tokens
            kept = set(tokens.assignments(self.files[path](text)))
            self.hidden_variables += (name for name, value in tokens.assignments(text) if (name, value) not in kept)
            waiting += () if is_secret else self._paths_in(text, _SOURCED)

    def _paths_in(self, script: str, pattern: re.Pattern[str]) -> Iterator[str]:
        script = re.sub(r"(?m)^[ \t]*#.*", "", script)
        for name, word in _ASSIGNED.findall(script):
            self._env[name] = self._expanded(word)
            if name == "PATH":
                self.program_folders += filter(os.path.isabs, self._env[name].split(":"))
        return map(os.path.normpath, filter(os.path.isabs, map(self._expanded, pattern.findall(script))))

    def _expanded(self, word: str) -> str:
        with suppress(ValueError):
            word = "".join(shlex.split(word))
        return _VARIABLE.sub(lambda found: self._env.get(found[1] or "HOME", "\n"), word)
