"""All that a decision depends on, besides the action. Make a new situation for each decision."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Protocol

from bridge.permissions.ruling import Mode, Reach, Rule
from bridge.sandbox.view import View
from bridge.workspace.paths import Place


@dataclass(frozen=True)
class GitFacts:
    """About a repository and its submodules."""

    top: str  # Empty if the folder lies in no repository.
    own_settings: frozenset[str] = frozenset()  # Their keys. The user's own settings are trusted, and so left out.
    hooks: frozenset[str] = frozenset()
    has_drivers: bool = False  # A `.gitattributes` can make git run a filter or a merge driver.
    files_with_tokens: tuple[str, ...] = ()  # Of its settings.
    changed_secrets: tuple[str, ...] = ()  # Tracked ones, whose text is not the committed one.
    staged_secrets: tuple[str, ...] = ()
    signs: frozenset[str] = frozenset()  # Which of `commit` and `tag` do.
    has_submodules: bool = False
    is_unfinished: bool = False  # A merge or the like is in progress.


@dataclass(frozen=True)
class FoundBelow:
    """What a program that reads a whole folder would come upon."""

    secrets: Sequence[str] = ()
    links: Sequence[str] = ()


class Disk(Protocol):
    """What the policy may ask of the disk. Paths are absolute, and None means that there is no telling."""

    def real_path(self, path: str) -> str: ...

    def exists(self, path: str) -> bool: ...

    def is_folder(self, path: str) -> bool: ...

    def has_other_names(self, path: str) -> bool:
        """Whether it is a file with more than one hard link."""

    def names_in(self, folder: str) -> Sequence[str] | None: ...

    def find_program(self, name: str, folders: Sequence[str]) -> str | None:
        """The first program of this name in the folders, or None if there is none."""

    def found_below(self, folder: str) -> FoundBelow | None: ...

    def holds_token(self, path: str) -> bool:
        """For a file of settings."""

    def unignored(self, folder: str) -> Sequence[str]:
        """Patterns for at least the names in this folder that an ignore file, here or above, lets through with `!`."""

    def run_through(self, folder: str) -> Sequence[str]:
        """The ordinary files to which the guarded names directly in this folder lead."""

    def run_from_outside(self) -> Sequence[str]:
        """The ordinary files of the workspace that settings outside it name, for a program to run."""

    def repository(self, folder: str) -> GitFacts | None: ...

    def committed(self, paths: Sequence[str]) -> set[str]:
        """Those of the files and folders that hold just what the last commit has."""

    def has_filtered_files(self, top: str) -> bool:
        """Whether git would run a filter on any file of this repository that it does not ignore."""

    def unstaged(self, top: str, paths: Sequence[str], *, with_new: bool) -> Sequence[str] | None:
        """What `git add` would stage. Call it only if no file is filtered."""

    def text(self, path: str) -> str | None:
        """Of a small file. No link is followed."""


@dataclass(frozen=True)
class Bounds:
    workspace: tuple[Place, ...]  # Commands start in the first.
    readable: tuple[str, ...] = ()  # Files or folders, such as skills and the session's logs.
    private: tuple[str, ...] = ()  # rpi's folders and ours, which hold credentials and these very rules.
    home: str = ""  # Its real path.


@dataclass(frozen=True)
class Surroundings:
    """The part of a situation that the worksite knows."""

    disk: Disk
    view: View | None = None
    unheld: Mapping[str, str] = field(default_factory=dict)
    secrets: Sequence[str] = ()
    missed: Collection[str] = ()


@dataclass(frozen=True)
class Situation:
    mode: Mode
    rules: Sequence[Rule]
    bounds: Bounds
    disk: Disk
    environment: Mapping[str, str]  # The one that an unconfined command gets.
    view: View | None = None  # What a confined command sees. None if there is no sandbox.
    unheld: Mapping[str, str] = field(default_factory=dict)  # What an undo could not bring back, with the reason.
    secrets: Sequence[str] = ()  # The real paths of the project's secret files and folders.
    missed: Collection[str] = ()  # Those that a confined program has opened in vain.
    is_confined: bool = False  # Paths mean what they do to a confined command.
    is_by_hand: bool = False  # The user is writing a rule, and so may have one that no button offers.

    @property
    def has_sandbox(self) -> bool:
        return self.view is not None

    def in_sandbox(self) -> "Situation":
        temp = {"TMPDIR": self.view.scratch} if self.view else {}
        return replace(self, environment={**self.environment, **temp}, is_confined=True)

    @property
    def home(self) -> str:
        return self.environment.get("HOME") or self.environment.get("USERPROFILE", "")

    @cached_property
    def _rules_by_subject(self) -> dict[tuple[Reach, str], list[Rule]]:
        by_subject: dict[tuple[Reach, str], list[Rule]] = {}
        for rule in self.rules:
            by_subject.setdefault((rule.reach, rule.value), []).append(rule)
        return by_subject

    @cached_property
    def repository(self) -> Callable[[str], GitFacts | None]:
        """Asking git takes a few processes, so one decision asks once for each folder."""
        return cache(self.disk.repository)

    @cached_property
    def found_below(self) -> Callable[[str], FoundBelow | None]:
        return cache(self.disk.found_below)

    @cached_property
    def unignored(self) -> Callable[[str], Sequence[str]]:
        return cache(self.disk.unignored)

    @cached_property
    def run_through(self) -> Callable[[str], Sequence[str]]:
        return cache(self.disk.run_through)

    @cached_property
    def run_from_outside(self) -> Sequence[str]:
        return self.disk.run_from_outside()

    def rejection(self, reach: Reach, value: str = "") -> Rule | None:
        return next((rule for rule in self._rules_by_subject.get((reach, value), ()) if not rule.allow), None)

    def counts(self, rule: Rule) -> bool:
        """Whether it allows anything in this mode."""
        return rule.allow and (rule.in_plan_mode or self.mode != "plan")

    def allows(self, reach: Reach, value: str = "", *, leaving: bool = False, self_contained: bool = False) -> bool:
        """For `leaving`, only what was allowed for that counts."""
        return any(
            self.counts(rule)
            and (not leaving or (rule.outside_sandbox and (self_contained or not rule.while_self_contained)))
            for rule in self._rules_by_subject.get((reach, value), ())
        )

    def allowing(self, reach: Reach, value: str = "", *, leaving: bool = False) -> Rule:
        """The rule that an "always allow" given now would add."""
        is_limited = leaving and not self.is_by_hand
        return Rule(reach, value, True, self.mode == "plan", outside_sandbox=leaving, while_self_contained=is_limited)
