"""The caches and the state that tools keep in the home folder. It blocks.

Unconfined commands run what the user's own hold. So each project has its own, which only confined commands use. They
are mounted at the usual paths, so what a tool leaves in the project also works in the user's terminal.
"""

import os
import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from bridge.host.files import make_private_folder
from bridge.host.hashing import hex_digest
from bridge.sandbox import lending, unpacked_wheels
from bridge.sandbox.cache_limits import HELD
from bridge.sandbox.lending import Lending, Loan
from bridge.sandbox.toolchains import paths_in
from bridge.sandbox.unpacked_wheels import UnpackedWheels
from bridge.sandbox.view import USERS_OWN
from bridge.workspace.git import repository_of
from bridge.workspace.links import small_text
from bridge.workspace.paths import is_below, outermost, overlap, parents, relative_to

_HOME, _CACHE, _PNPM = ("HOME", ""), ("XDG_CACHE_HOME", ".cache"), ("PNPM_HOME", ".local/share/pnpm")
_DATA = ("XDG_DATA_HOME", ".local/share")
_CARGO, _GO, _GRADLE = ("CARGO_HOME", ".cargo"), ("GOPATH", "go"), ("GRADLE_USER_HOME", ".gradle")


@dataclass(frozen=True)
class _Cache:
    base: tuple[str, str]  # A variable that moves the folder above it, and that folder's usual place.
    rest: str
    variable: str = ""  # It names just this folder.
    sign: str = ""  # A pattern for a command, or for a name among `MANIFESTS`, without which it is not needed.
    loan: Loan | None = None


MANIFESTS = frozenset(
    "Cargo.toml go.mod pom.xml build.gradle build.gradle.kts settings.gradle settings.gradle.kts "
    "pnpm-lock.yaml .pre-commit-config.yaml".split()
).union(unpacked_wheels.MANIFESTS)
_RUST, _GOLANG, _MAVEN, _OF_GRADLE = r"(?i)\bcargo\b", r"\bgo\b", r"\bmvnw?\b|pom\.xml", r"\bgradlew?\b"
# A build finds npm's and pnpm's packages in the project. Their caches are huge, so they are lent only to an install.
_INSTALLS = r"\b{}\b.*\b(?:i|ci|install|add|update|fetch)\b"
_CRATES = _Cache(_CARGO, "registry", "", _RUST, Loan("index|cache", copied="index/.*", left_out=r"index/[^/]+/\.git"))
_UV = _Cache(
    _CACHE, "uv", "UV_CACHE_DIR", r"\buvx?\b", Loan(r"(?:wheels|simple|sdists)-v\d+", left_out=r"sdists-v\d+/.*/src")
)
_PNPM_STORE = _Cache(_PNPM, "store", "", r"\bpnpm\b")
# These two lie at a project's top, which a command cannot write if only a sub-folder is open.
_RUFF = _Cache(_CACHE, "ruff", "RUFF_CACHE_DIR")
_TARGET = _Cache(_HOME, "target", "CARGO_TARGET_DIR", _RUST)
_CACHES = (
    _RUFF,
    _Cache(_CACHE, ".", "XDG_CACHE_HOME"),
    _Cache(_CACHE, "go-build", "GOCACHE"),
    _Cache(_CACHE, "pip", "PIP_CACHE_DIR"),
    _Cache(_CACHE, "ccache", "CCACHE_DIR"),
    _Cache(_CACHE, "uv", "UV_CACHE_DIR"),
    _Cache(_HOME, ".npm", "npm_config_cache"),
    _Cache(("XDG_STATE_HOME", ".local/state"), ".", "XDG_STATE_HOME"),
    # Only what was downloaded is lent. The tool unpacks it, and so finds no link where it expects a folder.
    _CRATES,
    _Cache(_CARGO, "git", "", _RUST, Loan("db")),
    _Cache(_GO, "pkg", "", _GOLANG),
    _Cache(_GO, "pkg/mod", "GOMODCACHE", _GOLANG, Loan("cache", left_out="cache/vcs")),
    _Cache(_HOME, ".m2/repository", "", _MAVEN, Loan(r"[^.].*", copied=".*-SNAPSHOT/.*|.*/maven-metadata.*")),
    _Cache(_HOME, ".m2/wrapper", "", _MAVEN, Loan("dists", linked="dists/[^/]+/[^/]+")),
    _Cache(_GRADLE, ".", "GRADLE_USER_HOME", _OF_GRADLE),
    _Cache(_GRADLE, "caches", "", _OF_GRADLE, Loan("modules-2", copied="modules-2/metadata.*")),
    _Cache(_GRADLE, "wrapper", "", _OF_GRADLE, Loan("dists")),
    _UV,
    # uvx locks the folder of installed tools, even to run one that is not among them.
    _Cache(_DATA, "uv/tools", "UV_TOOL_DIR", _UV.sign, Loan(r"[^.].*", linked="[^/]+")),
    _Cache(
        _CACHE,
        "pre-commit",
        "PRE_COMMIT_HOME",
        r"\bpre.commit\b",
        Loan(r"db\.db|repo\w+", linked=r"repo\w+", has_private_files=True),
    ),
    _Cache(_HOME, ".npm/_cacache", "", _INSTALLS.format("npm"), Loan(r"\w+-v\d+", copied="index.*", most=50_000)),
    _PNPM_STORE,
    _Cache(
        _PNPM,
        "store",
        "",
        _INSTALLS.format("pnpm"),
        Loan(r"v\d+", copied=r".*\.db", left_out=r"v\d+/projects", most=50_000),
    ),
    _Cache(_CACHE, "pnpm", "", _INSTALLS.format("pnpm"), Loan("metadata.*", most=50_000)),
)
_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"
_CARGO_LOCKS = (".package-cache", ".package-cache-mutate")
_QUICK_S, _SLOW_SHARE = 0.005, 100  # Looking at a huge cache may take a hundredth of the time between commands.


@dataclass
class CacheUse:
    """What one command gets."""

    writable: dict[str, str] = field(default_factory=dict)  # The project's folders, by where the command finds them.
    lent: list[str] = field(default_factory=list)  # The user's folders, to which links in those lead.
    variables: dict[str, str] = field(default_factory=dict)
    pnpm_store: str = ""


class ProjectCaches:
    """Owns one project's folder among those of `all_projects`, which its threads share.

    Where the system cannot mount a folder at another path, variables lead tools to it.
    """

    def __init__(
        self, all_projects: Path, roots: list[str], env: Mapping[str, str], home: str, can_mount: bool
    ) -> None:
        self.folder = Path(os.path.realpath(all_projects), _short_name(roots[0]))
        self.pnpm_settings = os.path.realpath(next(paths_in((("XDG_CONFIG_HOME", ".config", "pnpm/rc"),), env, home)))
        if data := env.get("XDG_DATA_HOME"):
            env = {"PNPM_HOME": f"{data}/pnpm", **env}
        self.spelled = {cache: _place(cache, env, home) for cache in _CACHES}
        # Moved by a variable that the user has not set, cargo would leave an old program at the usual path.
        if (can_mount or _TARGET.variable in env) and (target := _cargos_target(roots[0], env)):
            self.spelled[_TARGET] = target
        real_home, real = os.path.realpath(home), {cache: os.path.realpath(at) for cache, at in self.spelled.items()}
        projects = [root for root in roots if root != real_home]
        self._real = {
            cache: path
            for cache, path in real.items()
            if not (is_below(path, projects) or is_below(real_home, [path]) or path == "/tmp")
        }
        tops = outermost(self._real.values())
        self._ours = {top: str(self.folder / HELD / _short_name(top)) for top in tops}
        # Nothing is ever mounted in a folder that commands can write, since they could plant a link on its way.
        self.mounted = {top: ours for top, ours in self._ours.items() if can_mount and not overlap([top], projects)}
        self._lendings: dict[_Cache, Lending] = {}
        self._good_until: dict[_Cache, float] = {}

    def _in_ours(self, path: str) -> tuple[str, str]:
        """One of our folders, and the rest of the path in it."""
        return next((ours, relative_to(path, top) or "") for top, ours in self._ours.items() if is_below(path, [top]))

    def doubt(self) -> None:
        """The user's caches have probably changed."""
        self._good_until.clear()

    def prepare(self, command: str, manifests: Collection[str], shown: Collection[str]) -> CacheUse:
        """`manifests` are the project's files that are named in `MANIFESTS`. Call it with the folder's lock held."""
        use, words = CacheUse(), "\n".join([command, *set(map(os.path.basename, manifests))])
        needed = [cache for cache in self._real if re.search(cache.sign, words)]
        for top, ours in self._ours.items():
            inside = [cache for cache in needed if is_below(self._real[cache], [top])]
            named = [cache for cache in inside if cache.variable and top not in self.mounted]
            if named or (inside and top in self.mounted and _can_be_mounted_on(top, shown)):
                make_private_folder(Path(ours))
                use.writable[ours if named else top] = ours
                use.variables |= {each.variable: os.path.join(*self._in_ours(self._real[each])) for each in named}
                use.lent += (part for cache in inside if cache.loan for part in self._lend(cache, cache.loan))
        if _UV in needed and self._real[_UV] in use.lent:
            self._wheels.lend(command, manifests)
        mounted = use.writable.keys() & self.mounted.keys()
        loans = [self._real[cache] for cache in needed if cache.loan]
        for path in shown:  # Such as the browsers that Playwright has installed in ~/.cache.
            if is_below(path, mounted) and path not in mounted and not any(is_below(loan, [path]) for loan in loans):
                lending.link(*self._in_ours(path), USERS_OWN + path)
        if self._real.get(_CRATES) in mounted:  # Two cargos must not unpack the same crate at once.
            locks = (os.path.join(os.path.dirname(self._real[_CRATES]), name) for name in _CARGO_LOCKS)
            use.writable |= {
                path: self._file(path) for path in locks if os.path.exists(path) or not is_below(path, shown)
            }
        if _RUFF in self._real and is_below(self._real[_RUFF], mounted):
            use.variables[_RUFF.variable] = self.spelled[_RUFF]
        if self._real.get(_PNPM_STORE) in mounted:
            use.pnpm_store = self.spelled[_PNPM_STORE]
        return use

    def _detour_to(self, theirs: str) -> str:
        return USERS_OWN if is_below(theirs, self.mounted) else ""

    @cached_property
    def _wheels(self) -> UnpackedWheels:
        theirs = self._real[_UV]
        return UnpackedWheels(theirs, *self._in_ours(theirs), self.folder / HELD / "wheels", self._detour_to(theirs))

    def _file(self, like: str) -> str:
        (path := self.folder / os.path.basename(like)).touch()
        return str(path)

    def _lend(self, cache: _Cache, loan: Loan) -> list[str]:
        theirs, began = self._real[cache], time.monotonic()
        parts, note = lending.parts_of(theirs, loan), self.folder / HELD / f"{_short_name(theirs)}.json"
        if not (parts or note.exists()):  # If the user has removed a cache that was lent, the links to it must go.
            return []
        if cache not in self._lendings:
            self._lendings[cache] = Lending(theirs, loan, *self._in_ours(theirs), note, self._detour_to(theirs))
        if began >= self._good_until.get(cache, 0):
            if not self._lendings[cache].is_up_to_date():
                self._lendings[cache].bring_up_to_date()
            elif (took := time.monotonic() - began) > _QUICK_S:
                self._good_until[cache] = began + took * _SLOW_SHARE
        return parts


def _short_name(path: str) -> str:
    return f"{os.path.basename(path).lstrip('.')[:40]}-{hex_digest('sha256', os.fsencode(path))[:12]}"


def _can_be_mounted_on(folder: str, shown: Collection[str]) -> bool:
    """In a folder of the user's, the sandbox cannot make it."""
    if not is_below(folder, shown):
        return True
    with suppress(OSError):
        os.makedirs(folder)
        Path(folder, "CACHEDIR.TAG").write_text(_TAG)  # A tool marks only a folder that it has made itself.
    return os.path.isdir(folder)


def _cargos_target(root: str, env: Mapping[str, str]) -> str:
    """Where cargo builds, if that may be outside the root."""
    if named := env.get(_TARGET.variable, ""):
        return named if os.path.isabs(named) else ""
    tops = [repository.top] if (repository := repository_of(root)) else []
    folders = (folder for folder in (root, *parents(root)) if is_below(folder, tops))
    return next((f"{each}/target" for each in folders if "[workspace" in small_text(f"{each}/Cargo.toml")), "")


def _place(cache: _Cache, env: Mapping[str, str], home: str) -> str:
    named = env.get(cache.variable) or env.get(cache.variable.upper(), "")  # npm reads its variables in either case.
    return os.path.normpath(named) if os.path.isabs(named) else next(paths_in(((*cache.base, cache.rest),), env, home))
