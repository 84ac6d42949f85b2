"""A snapshot: the state of every path below one root, folder by folder."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from bridge.checkpoints.state import Change, State, blob_of
from bridge.host.files import write_atomically

_HEADER = b'{"version": 1}'


@dataclass
class Listing:
    """One folder's entries. Snapshots share the listings that did not change, so a finished one is never altered."""

    path: str
    states: dict[str, State]
    stamps: dict[str, int]  # 0 where the entry must be read again next time.
    is_partial: bool = False  # It lies in a folder that is not kept, and lists only the files that git tracks.

    @cached_property
    def subfolders(self) -> list[str]:
        kept = (name for name, state in self.states.items() if state.kind == "folder" and not state.unkept)
        return [os.path.join(self.path, name) for name in kept]

    @cached_property
    def unkept(self) -> dict[str, State]:
        return {os.path.join(self.path, name): state for name, state in self.states.items() if state.unkept}

    @cached_property
    def line(self) -> bytes:
        return json.dumps(
            [self.path, self.states, self.stamps, *([True] if self.is_partial else [])], separators=(",", ":")
        ).encode()

    def copy(self) -> "Listing":
        return Listing(self.path, dict(self.states), dict(self.stamps), self.is_partial)


class _Row(msgspec.Struct, array_like=True):
    path: str
    states: dict[str, State]
    stamps: dict[str, int]
    is_partial: bool = False


Snapshot = dict[str, Listing]


def is_hidden(snapshot: Snapshot, folder: str) -> bool:
    """Whether the snapshot does not know what `folder` holds, since it is or lies in a folder that is not kept."""
    while folder not in snapshot:
        parent, name = os.path.split(folder)
        if parent in snapshot and not snapshot[parent].is_partial:
            found = snapshot[parent].states.get(name)
            return found is not None and (found.kind == "folder" or found.unkept == "git")
        if parent == folder:
            return True
        folder = parent
    return False


def differences(old: Snapshot, new: Snapshot) -> Iterator[Change]:
    for folder in old.keys() | new.keys():
        was, now = old.get(folder), new.get(folder)
        if was is now or is_hidden(old, folder) or is_hidden(new, folder):
            continue
        before, after = was.states if was else {}, now.states if now else {}
        # What only one of a whole listing and a partial one has is not known to have come or gone.
        are_alike = not (was and now) or was.is_partial == now.is_partial
        for name in before.keys() | after.keys() if are_alike else before.keys() & after.keys():
            if before.get(name) != after.get(name):
                yield Change(os.path.join(folder, name), before.get(name), after.get(name))


def blobs(snapshot: Snapshot) -> set[str]:
    return {blob for listing in snapshot.values() for state in listing.states.values() if (blob := blob_of(state))}


def save(snapshot: Snapshot, file: Path) -> None:
    write_atomically(file, b"\n".join([_HEADER, *(listing.line for listing in snapshot.values())]))


def load(file: Path) -> Snapshot:
    """Empty if the file is missing, damaged or of another version."""
    try:
        header, *lines = file.read_bytes().split(b"\n")
        if header != _HEADER:
            return {}
        listings = [Listing(*msgspec.structs.astuple(msgspec.convert(json.loads(line), _Row))) for line in lines]
        for listing, line in zip(listings, lines, strict=True):
            listing.line = line
        return {listing.path: listing for listing in listings}
    except (OSError, ValueError):
        return {}
