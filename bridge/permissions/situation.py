"""All that a decision depends on, besides the action. Make a new situation for each decision."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Protocol

from bridge.permissions.ruling import Mode, Reach, Rule
from bridge.workspace.paths import Place


@dataclass(frozen=True)
class Repository:
    top: str  # Empty if the folder lies in no repository.
    settings: frozenset[str] = frozenset()  # The keys of its own config, and of its submodules'.
    hooks: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Survey:
    """What a program that reads a whole folder would come upon."""

    secrets: Sequence[str] = ()
    links: Sequence[str] = ()
    skipped: Sequence[str] = ()  # Folders that hold no secret of the user's, but may hold links.


class Disk(Protocol):
    """What the policy may ask of the disk. Paths are absolute, and None means that there is no telling."""

    def real_path(self, path: str) -> str: ...

    def exists(self, path: str) -> bool: ...

    def is_folder(self, path: str) -> bool: ...

    def size(self, path: str) -> int:
        """In bytes. It is 0 if nothing is there."""

    def has_other_names(self, path: str) -> bool:
        """Whether it is a file with more than one hard link."""

    def names_in(self, folder: str) -> Sequence[str] | None: ...

    def find_program(self, name: str, folders: Sequence[str]) -> str | None:
        """The first program of this name in the folders, or None if there is none."""

    def survey(self, folder: str) -> Survey | None: ...

    def found_below(self, folder: str, patterns: tuple[str, ...]) -> Sequence[str] | None:
        """The paths whose names match one of the patterns, except in `__pycache__`, which Python makes again."""

    def unignored(self, folder: str) -> Sequence[str]:
        """Patterns for at least the names in this folder that an ignore file, here or above, lets through with `!`."""

    def toolchains(self, environment: Mapping[str, str], home: str) -> Sequence[str]:
        """The real paths of those that the sandbox shows."""

    def guarded_targets(self, folder: str) -> Sequence[str]:
        """Where the guarded names directly in this folder lead, if they are or hold links."""

    def repository(self, folder: str, git: str, environment: Mapping[str, str]) -> Repository | None: ...


@dataclass(frozen=True)
class Bounds:
    workspace: tuple[Place, ...]  # Commands start in the first.
    readable: tuple[str, ...] = ()  # Files or folders, such as skills and the session's logs.
    scratch: str | None = None  # The real path of a folder that is free to read and write.
    private: tuple[str, ...] = ()  # rpi's folders and ours, which hold credentials and these very rules.


@dataclass(frozen=True)
class Situation:
    mode: Mode
    rules: Sequence[Rule]
    bounds: Bounds
    disk: Disk
    environment: Mapping[str, str]  # The one that an unconfined command gets.
    has_sandbox: bool = False
    has_snapshots: bool = False
    checkpoint_holds: Callable[[Sequence[str]], bool] = lambda paths: False  # All these files and whole folders.
    private_tmp: bool = False  # A confined command sees the scratch folder at /tmp.
    is_confined: bool = False  # Paths mean what they do to a confined command.

    def in_sandbox(self) -> "Situation":
        temp = {"TMPDIR": self.bounds.scratch} if self.bounds.scratch else {}
        return replace(self, environment={**self.environment, **temp}, is_confined=True)

    @property
    def home(self) -> str:
        return self.environment.get("HOME") or self.environment.get("USERPROFILE", "")

    @cached_property
    def temporary_folders(self) -> set[str]:
        given = (self.environment.get(name, "") for name in ("TMPDIR", "TEMP"))
        return {self.disk.real_path(folder) for folder in ("/tmp", *given) if os.path.isabs(folder)}

    @cached_property
    def _rules_by_subject(self) -> dict[tuple[Reach, str], list[Rule]]:
        by_subject: dict[tuple[Reach, str], list[Rule]] = {}
        for rule in self.rules:
            by_subject.setdefault((rule.reach, rule.value), []).append(rule)
        return by_subject

    @cached_property
    def repository(self) -> Callable[[str, str], Repository | None]:
        """Asking git takes a few processes, so one decision asks once for each folder."""
        return cache(lambda folder, git: self.disk.repository(folder, git, self.environment))

    @cached_property
    def survey(self) -> Callable[[str], Survey | None]:
        return cache(self.disk.survey)

    @cached_property
    def found_below(self) -> Callable[[str, tuple[str, ...]], Sequence[str] | None]:
        return cache(self.disk.found_below)

    @cached_property
    def unignored(self) -> Callable[[str], Sequence[str]]:
        return cache(self.disk.unignored)

    @cached_property
    def toolchains(self) -> Sequence[str]:
        return self.disk.toolchains(self.environment, self.home)

    @cached_property
    def guarded_targets(self) -> Callable[[str], Sequence[str]]:
        return cache(self.disk.guarded_targets)

    def rejection(self, reach: Reach, value: str = "") -> Rule | None:
        return next((rule for rule in self._rules_by_subject.get((reach, value), ()) if not rule.allow), None)

    def allows(self, reach: Reach, value: str = "", *, leaving: bool = False) -> bool:
        """In `plan` only what was allowed in `plan` counts, and for `leaving` only what was allowed for that."""
        return any(
            rule.allow and (rule.in_plan_mode or self.mode != "plan") and (rule.outside_sandbox or not leaving)
            for rule in self._rules_by_subject.get((reach, value), ())
        )

    def allowing(self, reach: Reach, value: str = "", *, leaving: bool = False) -> Rule:
        """The rule that an "always allow" given now would add."""
        return Rule(reach, value, True, in_plan_mode=self.mode == "plan", outside_sandbox=leaving)
