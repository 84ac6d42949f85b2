"""The user's "always" answers. Those about a project are kept outside it, where its files cannot change them."""

import logging
import os
from pathlib import Path

from msgspec import DecodeError, Struct, json

from bridge.approvals.policy import PROJECT_REACHES, Rule
from bridge.host.files import write_atomically
from bridge.jsonrpc.framing import read_as

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


class _Stored(Struct):
    version: int
    projects: dict[str, list[Rule]] = {}


class Rules:
    def __init__(self, file: Path, project: str) -> None:
        self._file = file
        self._project = project
        self._for_session: list[Rule] = []

    def all(self) -> list[Rule]:
        """Read afresh, because other sessions and editors share the file."""
        stored = self._read()
        return (stored.projects.get(self._project, []) if stored else []) + self._for_session

    def add(self, rule: Rule) -> None:
        self.replace([*self.all(), rule])

    def replace(self, rules: list[Rule]) -> None:
        rules = list(dict.fromkeys(rules))
        self._for_session = [rule for rule in rules if rule.reach not in PROJECT_REACHES]
        lasting = [rule for rule in rules if rule.reach in PROJECT_REACHES]
        readable = self._read()
        stored = readable or _Stored(FORMAT_VERSION)
        if stored.projects.pop(self._project, []) == lasting:
            return
        if readable is None:
            os.replace(self._file, self._file.with_suffix(f".unreadable-{self._file.stat().st_mtime_ns}.json"))
        stored.projects |= {self._project: lasting} if lasting else {}
        write_atomically(self._file, json.format(json.encode(stored)) + b"\n", durable=True)

    def _read(self) -> _Stored | None:
        """None if the file is there but cannot be used. Then everything asks again."""
        try:
            stored = read_as(_Stored, self._file.read_bytes())
        except FileNotFoundError:
            return _Stored(FORMAT_VERSION)
        except (OSError, DecodeError) as error:
            log.warning("ignoring %s: %s", self._file, error)
            return None
        return stored if stored.version == FORMAT_VERSION else None
