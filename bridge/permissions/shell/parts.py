"""What the analysis finds: the parts of a command, and what each would touch."""

import os
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from bridge.permissions import places
from bridge.permissions.situation import Situation
from bridge.workspace.paths import Place


@dataclass(frozen=True)
class Argument:
    """`literal` is exactly this text, and `match` is one of the files that a pattern may stand for.

    `output` is one word that other parts of the command printed. `unknown` may be anything, and any number of words.
    """

    text: str
    kind: Literal["literal", "match", "output", "unknown"] = "literal"
    may_be_flag: bool = False  # Its pattern would also match a file that is named like a flag.

    @property
    def is_known(self) -> bool:
        return self.kind in ("literal", "match")

    @property
    def may_be_path(self) -> bool:
        return self.is_known and 0 < len(self.text) < places.MAX_PATH_CHARS and "\n" not in self.text


@dataclass(frozen=True)
class Search:
    """How a program goes through all that lies below a folder."""

    opens_files: bool = False
    follows_links: bool = False
    skips_hidden: bool = False
    only_names: tuple[str, ...] = ()  # Patterns. If there are any, other files are not opened.
    skipped_names: tuple[str, ...] = ()  # Patterns of the files that are not opened.

    def opens(self, name: str) -> bool:
        if any(fnmatchcase(name, pattern) for pattern in self.skipped_names):
            return False
        return not self.only_names or any(fnmatchcase(name, pattern) for pattern in self.only_names)


@dataclass(frozen=True)
class Reading:
    file: Place
    is_folder: bool = False
    search: Search | None = None  # For a folder, if the program goes through all that lies below it.


@dataclass
class Part:
    """One simple command. It starts out as only reading, and the analysis adds all else that it finds."""

    text: str
    exact: str | None = None  # What a word-for-word rule holds. None if only the whole command says enough.
    does_more: str = ""  # Why it is not known only to read.
    leaves: str = ""  # Why it cannot work in the sandbox, whatever its paths.
    readings: list[Reading] = field(default_factory=list)
    hidden_readings: list[Reading] = field(default_factory=list)  # Secrets that it would print only if unconfined.
    writes: list[Place] = field(default_factory=list)
    removes: list[Place] = field(default_factory=list)  # Those of `writes` that go, with all that is below them.
    is_self_contained: bool = False  # It does more than read, but runs no code that the model can change.
    prefix: str | None = None  # The wider rule to offer, such as `cargo test`.
    covered_by: list[str] = field(default_factory=list)  # The allowed prefixes that would cover it.
    words: list[str] = field(default_factory=list)  # Its first words, as far as they are sure to mean what they say.
    family: str | None = None  # The program and its subcommand, for a rejection.
    spellings: list[list[str]] = field(default_factory=list)  # It, and the commands that it may run.

    def narrow(self, why: str) -> None:
        """Something in it is not known to be safe, so that only a word-for-word rule can cover it."""
        self.does_more = self.does_more or why
        self.prefix, self.covered_by, self.is_self_contained = None, [], False


@dataclass(frozen=True)
class Site:
    """The folder in which a part runs."""

    folder: str
    situation: Situation

    def locate(self, path: str) -> Place:
        if places.is_untouchable(path, self.situation.bounds):
            return places.locate(path, self.situation)
        if os.name == "nt" and path.startswith("/") and not path.startswith("//"):
            # Git Bash has the drives at /c and so on, and its own folder at /.
            drive = re.match(r"/([a-zA-Z])(?:/|$)", path)
            if not drive:
                return Place(path, path)
            path = f"{drive[1]}:/{path[drive.end() :]}"
        return places.locate(os.path.join(self.folder, path), self.situation)

    def exists(self, file: Place) -> bool:
        return not places.is_untouchable(file.real, self.situation.bounds) and self.situation.disk.exists(file.real)

    def is_folder(self, file: Place) -> bool:
        return self.exists(file) and self.situation.disk.is_folder(file.real)

    def reading(self, path: str, search: Search | None = None) -> Reading:
        file = self.locate(path)
        is_folder = self.is_folder(file)
        return Reading(file, is_folder, search if is_folder else None)

    def looking_at(self, path: str, search: Search | None = None) -> Reading:
        """For a program that opens no file. That a secret exists is no secret, where its folder is free to list."""
        reading = self.reading(path, search)
        folder = Place(os.path.dirname(reading.file.spelled), os.path.dirname(reading.file.real))
        is_secret_file = places.holds_secrets(reading.file) and not reading.is_folder
        if is_secret_file and places.is_freely_readable(folder, self.situation):
            return Reading(folder, is_folder=True)
        return reading
