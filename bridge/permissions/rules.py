"""The user's "always" answers. Those that last are kept outside the project, where its files cannot change them."""

import logging
import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from bridge.errors import BridgeError
from bridge.host.files import make_private_folder, write_atomically
from bridge.permissions.ruling import Rule

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
# The rules for every project are stored under this key, as if it were a project's path.
# A field of their own would be dropped whenever 1.0.0 writes the file.
_EVERYWHERE = "*"
_LOCK_WAIT_S = 10


class _Damaged(Exception):
    pass


class _LaterVersion(Exception):
    pass


class Rules:
    """Owns one session's rules, and its view of the file that all sessions share.

    Every method may wait for the disk, so call it in a thread.
    """

    def __init__(self, file: Path, project: str) -> None:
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
            self._stored, self._stamp = [], stamp
            projects = self._read()["projects"]
        except (_Damaged, _LaterVersion) as error:
            log.warning("%s allows nothing: %r", self._file, error)
        except OSError as error:
            self._stored, self._stamp = [], None
            if not isinstance(error, FileNotFoundError):
                log.warning("%s allows nothing: %s", self._file, error)
        else:
            found = (_rule(entry, key) for key in (self._project, _EVERYWHERE) for entry in _entries(projects, key))
            self._stored = [rule for rule in found if rule]

    def _read(self) -> dict[str, Any]:
        """The file as plain values, so that whatever we do not understand is written back as it was."""
        data = self._file.read_bytes()
        try:
            document = msgspec.json.decode(data)
        except (ValueError, RecursionError):
            import json5  # Somebody edited it by hand. This reader is slow, and takes comments and stray commas.

            try:
                document = json5.loads(data.decode("utf-8-sig"))
            except (ValueError, RecursionError) as error:
                raise _Damaged(str(error)) from error
        match document:
            case {"version": int(version)} if version > FORMAT_VERSION:
                raise _LaterVersion(version)
            case {"version": 1} if isinstance(document.setdefault("projects", {}), dict):
                return dict(document)
        raise _Damaged("it is not a file of rules")

    def _store(self, added: Iterable[Rule] = (), removed: Iterable[Rule] = ()) -> None:
        added, removed = list(added), set(removed)
        if not added and not removed:
            return
        from filelock import FileLock

        try:
            make_private_folder(self._file.parent)
            with FileLock(self._file.with_suffix(".lock"), timeout=_LOCK_WAIT_S, mode=0o600):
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


def _entries(projects: dict[str, Any], key: str) -> list[Any]:
    entries = projects.get(key, [])
    return entries if isinstance(entries, list) else [entries]


def _rule(entry: object, key: str) -> Rule | None:
    try:
        rule = replace(msgspec.convert(entry, Rule), everywhere=key == _EVERYWHERE)
    except msgspec.ValidationError:
        return None
    # Trust is given to one project at a time.
    return rule if rule.lasts and not (rule.everywhere and rule.reach == "extensions") else None


def _change(projects: dict[str, Any], key: str, added: list[Rule], removed: set[Rule]) -> None:
    kept = [(entry, rule) for entry in _entries(projects, key) if (rule := _rule(entry, key)) not in removed]
    present = {rule for _, rule in kept}
    entries = [entry for entry, _ in kept]
    for rule in dict.fromkeys(added):
        if rule not in present:
            entries.append({name: value for name, value in msgspec.to_builtins(rule).items() if name != "everywhere"})
    if entries:
        projects[key] = entries
    else:
        projects.pop(key, None)
