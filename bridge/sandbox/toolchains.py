"""The user's toolchains. They lie beside tokens and histories, so each part that may be read is named."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from bridge.host.programs import path_folders
from bridge.workspace.links import entries_in

# A variable that moves a folder, the folder's usual place in the home folder, and its parts. "." is all of it.
_TOOLCHAINS = (
    ("CARGO_HOME", ".cargo", "bin registry git env"),
    ("RUSTUP_HOME", ".rustup", "."),
    ("PYENV_ROOT", ".pyenv", "."),
    ("NVM_DIR", ".nvm", "."),
    ("VOLTA_HOME", ".volta", "."),
    ("BUN_INSTALL", ".bun", "bin install"),
    ("GOPATH", "go", "bin pkg"),
    ("GOMODCACHE", "go/pkg/mod", "."),
    ("GOROOT", ".go", "."),
    ("JAVA_HOME", ".jdks", "."),
    ("SDKMAN_DIR", ".sdkman", "candidates"),
    ("GRADLE_USER_HOME", ".gradle", "caches jdks wrapper"),
    ("ASDF_DATA_DIR", ".asdf", "."),
    ("RBENV_ROOT", ".rbenv", "."),
    ("DOTNET_ROOT", ".dotnet", "dotnet host packs sdk sdk-manifests shared tools"),
    ("WORKON_HOME", ".virtualenvs", "."),
    ("MAMBA_ROOT_PREFIX", "micromamba", "envs"),
    (
        "XDG_DATA_HOME",
        ".local/share",
        "uv/python uv/tools pipx/venvs virtualenvs mise/installs mise/shims fnm pnpm gem",
    ),
    ("XDG_CONFIG_HOME", ".config", "git/ignore git/attributes"),
    (
        "HOME",
        "",
        ".local/lib .local/pipx/venvs .conda/envs .m2/repository .nuget/packages .gem/ruby .rvm .nodenv .goenv",
    ),
    ("HOME", "", ".ghcup .opam .elan .nix-profile .gitignore .gitignore_global .tool-versions .python-version .nvmrc"),
    ("HOME", "", "Library/Python Library/pnpm Library/Caches/pypoetry/virtualenvs Library/Caches/ms-playwright"),
)
_ADD_ONS = "/opt"  # People also keep projects and data there, so it is not shown whole.
# Programs are installed in these parts of ~/.cache.
CACHED_PROGRAMS = ("pypoetry/virtualenvs", "node/corepack", "ms-playwright")
# Tools need these settings, but some people keep a token in them.
_SETTINGS = (
    ("HOME", "", ".gitconfig"),
    ("XDG_CONFIG_HOME", ".config", "git/config go/env mise/config.toml"),
    ("CARGO_HOME", ".cargo", "config config.toml"),
)


def _paths(table: tuple[tuple[str, str, str], ...], env: Mapping[str, str], home: str) -> Iterator[str]:
    for variable, usual, parts in table:
        folders = [folder for folder in env.get(variable, "").split(os.pathsep) if os.path.isabs(folder)]
        for folder in folders or [os.path.join(home, usual)]:
            yield from (os.path.normpath(os.path.join(folder, part)) for part in parts.split())


def user_cache(env: Mapping[str, str], home: str) -> str:
    return next(_paths((("XDG_CACHE_HOME", ".cache", "."),), env, home))


def _with_libraries(folder: str) -> list[str]:
    """A folder of programs, with what they need from the installation around it."""
    prefix = os.path.dirname(folder)
    if os.path.basename(folder) != "bin":
        return [folder]
    # Not the whole prefix: it may be a project or ~/.local. Go keeps its library as source, beside a VERSION file.
    parts = "lib lib64 libexec include pyvenv.cfg"
    if os.path.isdir(f"{prefix}/conda-meta"):
        parts += " conda-meta envs share ssl"
    if os.path.isfile(f"{prefix}/VERSION") and os.path.isdir(f"{prefix}/pkg/tool"):
        parts += " VERSION go.env pkg src"
    return [folder, *(os.path.join(prefix, part) for part in parts.split())]


def _installed_in(top: str, env: Mapping[str, str]) -> Iterator[str]:
    """The entries of `top` to which a program on PATH is linked, and the programs and libraries of any other."""
    for folder in path_folders(env):
        links = (entry.path for entry in entries_in(folder) if entry.is_symlink())
        for program in (os.path.realpath(link) for link in links if _may_lead_to(link, top)):
            if program.startswith(f"{top}/"):
                yield "/".join(program.split("/")[:3])
    for entry in entries_in(top):
        for prefix in (entry.path, *(inner.path for inner in entries_in(entry.path) if inner.is_dir())):
            if os.path.isdir(f"{prefix}/bin") and os.path.isdir(f"{prefix}/lib") and not _is_project(prefix):
                yield from _with_libraries(f"{prefix}/bin")
        if os.path.isdir(f"{entry.path}/Cellar"):  # Homebrew, whose `var` holds the user's databases.
            yield from (
                f"{entry.path}/{part}" for part in "bin sbin lib include share opt etc Cellar Frameworks".split()
            )


def _may_lead_to(link: str, top: str) -> bool:
    """Resolving each of the system's thousand links would take too long."""
    with suppress(OSError):
        return os.readlink(link).startswith((top, "/etc/alternatives", "..", "/usr/local"))
    return False


def _is_project(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{name}") for name in (".git", "Makefile", "package.json", "Gemfile"))


def find_toolchains(env: Mapping[str, str], home: str) -> list[str]:
    """The files and folders that exist, as the user spells them."""
    paths = [
        *_paths(_TOOLCHAINS, env, home),
        *(os.path.join(user_cache(env, home), part) for part in CACHED_PROGRAMS),
        *(path for folder in path_folders(env) for path in _with_libraries(os.path.normpath(folder))),
        *_installed_in(_ADD_ONS, env),
    ]
    return list(filter(os.path.exists, paths))


def find_settings(env: Mapping[str, str], home: str) -> list[str]:
    """The tools' settings files that exist."""
    return list(filter(os.path.isfile, _paths(_SETTINGS, env, home)))
