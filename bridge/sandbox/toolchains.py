"""The user's toolchains. They lie beside tokens and histories, so each part that may be read is named."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from bridge.workspace.guarded import is_secret_path
from bridge.workspace.links import entries_in
from bridge.workspace.paths import is_below, parents

# A variable that moves a folder, the folder's usual place in the home folder, and its parts. "." is all of it.
Places = tuple[tuple[str, str, str], ...]

_TOOLCHAINS: Places = (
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
    ("GRADLE_USER_HOME", ".gradle", "jdks"),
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
    ("XDG_CACHE_HOME", ".cache", "pypoetry/virtualenvs node/corepack ms-playwright puppeteer"),
    ("XDG_CONFIG_HOME", ".config", "git/ignore git/attributes"),
    ("HOME", "", ".local/lib .local/pipx/venvs .conda/envs .m2/repository .gradle/caches .nuget/packages"),
    ("HOME", "", ".gem/ruby .rvm .nodenv .goenv .ghcup .opam .elan .nix-profile .tool-versions .python-version .nvmrc"),
    ("HOME", "", "Library/Python Library/pnpm Library/Caches/pypoetry/virtualenvs Library/Caches/ms-playwright"),
    ("HOME", "", "Library/Java/JavaVirtualMachines Library/Android/sdk Library/Developer/Toolchains"),
    ("", "Library/Application Support", "fnm pipx/venvs pypoetry/venv uv/python uv/tools"),
)
_ADD_ONS = "/opt"  # People also keep projects and data there, so it is not shown whole.
_MAX_LINKS = 10


def paths_in(places: Places, env: Mapping[str, str], home: str) -> Iterator[str]:
    for variable, usual, parts in places:
        folders = [folder for folder in env.get(variable, "").split(os.pathsep) if os.path.isabs(folder)]
        for folder in folders or [os.path.join(home, usual)]:
            yield from (os.path.normpath(os.path.join(folder, part)) for part in parts.split())


def usual_toolchains(env: Mapping[str, str], home: str) -> list[str]:
    """As the user spells them, whether or not they exist."""
    return list(paths_in(_TOOLCHAINS, env, home))


def with_libraries(folder: str) -> list[str]:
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


def added_on() -> Iterator[str]:
    """The programs and libraries in /opt."""
    for entry in entries_in(_ADD_ONS):
        for prefix in (entry.path, *(inner.path for inner in entries_in(entry.path) if inner.is_dir())):
            if os.path.isdir(f"{prefix}/bin") and os.path.isdir(f"{prefix}/lib") and not _is_project(prefix):
                yield from with_libraries(f"{prefix}/bin")
        if os.path.isdir(f"{entry.path}/Cellar"):  # Homebrew, whose `var` holds the user's databases.
            yield from (
                f"{entry.path}/{part}" for part in "bin sbin lib include share opt etc Cellar Frameworks".split()
            )


def _is_project(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{name}") for name in (".git", "Makefile", "package.json", "Gemfile"))


def linked_programs(folder: str, shown: Collection[str]) -> Iterator[str]:
    """What the links in a real folder of programs need, besides what is `shown`. That includes the links on the way."""
    for entry in entries_in(folder):
        steps = _steps_from(entry.path) if entry.is_symlink() else []
        if all(is_below(step, shown) for step in steps):
            continue
        program = os.path.realpath(entry.path)
        if os.path.isfile(program) and os.access(program, os.X_OK) and not is_secret_path(program):
            yield from steps
            if not is_below(program, shown):
                yield from _installation_of(program)


def _steps_from(link: str) -> list[str]:
    steps = [link]
    with suppress(OSError):  # The last one is no link.
        while len(steps) < _MAX_LINKS:
            steps.append(os.path.normpath(os.path.join(os.path.dirname(steps[-1]), os.readlink(steps[-1]))))
    return steps[1:]


def _installation_of(program: str) -> list[str]:
    """A program may also lie among the user's other things, as in ~/Downloads. Then nothing beside it is shown."""
    folder, name = os.path.split(program)
    if program.startswith(f"{_ADD_ONS}/"):
        return ["/".join(program.split("/")[:3])]
    if packages := [above for above in parents(program) if os.path.basename(above) == "node_modules"]:
        return packages[-1:]
    top = os.path.dirname(folder) if os.path.basename(folder) == "bin" else folder
    found = with_libraries(folder) if top != folder else []
    if os.path.isfile(f"{top}/pyvenv.cfg") and (steps := _steps_from(f"{folder}/python")):
        found += [*steps, *with_libraries(os.path.dirname(os.path.realpath(steps[-1])))]
    is_named_after_it = os.path.basename(top).lower().partition("-")[0] == name.partition(".")[0].lower()
    return [*found, top] if is_named_after_it else found
