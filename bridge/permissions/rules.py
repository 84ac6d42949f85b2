"""The user's "always" answers. Those that last are kept outside the project, where its files cannot change them."""

import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from bridge.errors import BridgeError
from bridge.host.files import make_private_folder, write_atomically
from bridge.host.locks import locked
from bridge.markdown import one_line
from bridge.permissions.ruling import Rule

FORMAT_VERSION = 1
# The rules for every project are stored under this key, as if it were a project's path.
# A field of their own would be dropped whenever 1.0.0 writes the file.
_EVERYWHERE = "*"
_LOCK_WAIT_S = 10
_ALWAYS_WRITTEN = ("reach", "value", "allow", "inPlanMode", "outsideSandbox")


class _Unusable(Exception):
    """The message tells the user what to do about the file."""


class _Damaged(_Unusable):
    """The next write sets the file aside."""


class _LaterVersion(_Unusable):
    """The file is never written."""


class Rules:
    """Owns one session's rules, and its view of the file that all sessions share.

    Every method may wait for the disk, so call it in a thread.
    """

    def __init__(self, file: Path, project: str) -> None:
        self.problem = ""  # What the user must know about the file, as of the last `all`. It is plain text.
        self.for_turn: tuple[Rule, ...] = ()  # They are no "always", and so not among `all`.
        self._file = file
        self._project = project
        self._for_session: list[Rule] = []
        self._stored: list[Rule] = []
        self._stamp: tuple[int, ...] | None = None
        self._lock = threading.Lock()

    def all(self) -> list[Rule]:
        with self._lock:
            self._refresh()
            return list(dict.fromkeys(self._stored + self._for_session))

    def add(self, rules: Iterable[Rule]) -> None:
        """If they cannot be stored, they hold for this session, and a BridgeError says so."""
        rules = list(rules)
        with self._lock:
            self._for_session += [rule for rule in rules if not rule.lasts]
            lasting = [rule for rule in rules if rule.lasts]
            try:
                self._store(added=lasting)
            except BridgeError as error:
                self._for_session += lasting
                raise BridgeError("storage_error", f"{error} The rule holds for this session only.") from error

    def remove(self, rules: Iterable[Rule]) -> None:
        unwanted = set(rules)
        with self._lock:
            self._for_session = [rule for rule in self._for_session if rule not in unwanted]
            self._refresh()
            self._store(removed=unwanted.intersection(self._stored))

    def _refresh(self) -> None:
        try:
            status = self._file.stat()
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if stamp == self._stamp:
                return
            self._stored, self._stamp, self.problem = [], stamp, ""
            projects = self._read()["projects"]
        except FileNotFoundError:
            self._stored, self._stamp, self.problem = [], None, ""
        except OSError as error:
            self._stored, self._stamp = [], None
            self.problem = f"No rule in {self._file} holds, because it cannot be read: {error.strerror}."
        except _Unusable as error:
            self.problem = f"No rule in {self._file} holds, not even one that rejects. {error}"
        else:
            entries = [(entry, key) for key in (self._project, _EVERYWHERE) for entry in _entries(projects, key)]
            found = [_rule(entry, key) for entry, key in entries]
            self._stored = [rule for rule in found if rule]
            if None in found:
                entry = one_line(repr(entries[found.index(None)][0]), 200)
                self.problem = (
                    f"{self._file} has a rule that cannot be read, and so does not hold: {entry}. "
                    'It needs a "reach" of "prefix" or "command", a "value", and an "allow" of true or false.'
                )

    def _read(self) -> dict[str, Any]:
        """The file as plain values, so that whatever we do not understand is written back as it was."""
        try:
            document = _decode(self._file.read_bytes().decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise _Damaged("Save it as UTF-8.") from error
        except (ValueError, RecursionError) as error:
            raise _Damaged(f"Correct its JSON: {str(error).replace('<string>:', 'line ')}.") from error
        match document:
            case {"version": int(version)} if version > FORMAT_VERSION:
                raise _LaterVersion("It was written by a later version of rpi-acp-bridge. Update this one.")
            case {"version": 1} if isinstance(document.setdefault("projects", {}), dict):
                return dict(document)
        raise _Damaged('It must be an object with "version": 1, and with an object as its "projects".')

    def _store(self, added: Iterable[Rule] = (), removed: Iterable[Rule] = ()) -> None:
        added, removed = list(added), set(removed)
        if not added and not removed:
            return
        try:
            make_private_folder(self._file.parent)
            with locked(self._file.with_suffix(".lock"), _LOCK_WAIT_S):
                document = self._read_for_writing()
                for key in (self._project, _EVERYWHERE):
                    new = [rule for rule in added if rule.everywhere == (key == _EVERYWHERE)]
                    _change(document["projects"], key, new, removed)
                data = msgspec.json.format(msgspec.json.encode(document)) + b"\n"
                write_atomically(Path(os.path.realpath(self._file)), data, durable=True)
        except _LaterVersion:
            message = f"{self._file} was written by a later version of rpi-acp-bridge. Update this one to change it."
            raise BridgeError("storage_error", message) from None
        except (OSError, UnicodeError) as error:
            raise BridgeError("storage_error", f"Could not write {self._file}: {error}.") from error
        finally:
            self._stamp = None

    def _read_for_writing(self) -> dict[str, Any]:
        try:
            return self._read()
        except FileNotFoundError:
            pass
        except _Damaged:
            os.replace(self._file, self._file.with_suffix(f".unreadable-{self._file.stat().st_mtime_ns}.json"))
        return {"version": FORMAT_VERSION, "projects": {}}


def _decode(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except ValueError:
        import json5  # Somebody edited the file by hand. This reader is slow, and takes comments and stray commas.

        return json5.loads(text)


def _entries(projects: dict[str, Any], key: str) -> list[Any]:
    entries = projects.get(key, [])
    return entries if isinstance(entries, list) else [entries]


def _rule(entry: object, key: str) -> Rule | None:
    try:
        rule = replace(msgspec.convert(entry, Rule), everywhere=key == _EVERYWHERE)
    except msgspec.ValidationError:
        return None
    if rule.reach == "prefix":  # By hand, it may have been pasted with odd spaces, or with the "…" that lists show.
        rule = replace(rule, value=" ".join(rule.value.replace("…", " ").split()))
    # Trust is given to one project at a time.
    return rule if rule.lasts and not (rule.everywhere and rule.reach == "extensions") else None


def _change(projects: dict[str, Any], key: str, added: list[Rule], removed: set[Rule]) -> None:
    kept = [(entry, rule) for entry in _entries(projects, key) if (rule := _rule(entry, key)) not in removed]
    present = {rule for _, rule in kept}
    entries = [entry for entry, _ in kept]
    for rule in dict.fromkeys(added):
        if rule not in present:
            fields = msgspec.to_builtins(rule).items()
            entries.append({name: value for name, value in fields if name in _ALWAYS_WRITTEN or value})
            entries[-1].pop("everywhere", None)
    if entries:
        projects[key] = entries
    else:
        projects.pop(key, None)
