"""Learning from Linux which folders have changed, so that no other need be looked at, and which files were opened."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

# The bits of an event's mask, from inotify(7).
_MODIFY = 0x2
_ATTRIB = 0x4
_CLOSE_WRITE = 0x8
_OPEN = 0x20
_MOVED_FROM = 0x40
_MOVED_TO = 0x80
_CREATE = 0x100
_DELETE = 0x200
_DELETE_SELF = 0x400
_MOVE_SELF = 0x800
_Q_OVERFLOW = 0x4000
_IGNORED = 0x8000  # The watch has ended.
_ONLYDIR = 0x1000000
_DONT_FOLLOW = 0x2000000
_ISDIR = 0x40000000
_ONESHOT = 0x80000000
_WANTED = _ATTRIB | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE | _DELETE_SELF | _MOVE_SELF | _ONLYDIR | _DONT_FOLLOW
_EVENT = struct.Struct("iIII")
# ext4, Btrfs, XFS, tmpfs, overlayfs, ZFS, F2FS and bcachefs. On others, another machine can make changes unseen.
_LOCAL = {0xEF53, 0x9123683E, 0x58465342, 0x01021994, 0x794C7630, 0x2FC12FC1, 0xF2F52010, 0xCA451A4E}
_SHARE_OF_WATCHES = 8  # The limit is for all of a user's programs, and the editor needs most of it.


class FolderEvent(NamedTuple):
    folder: str | None  # None when changes were lost, so that any folder may have changed.
    name: str = ""  # Of the entry that has changed. Empty if it is the folder itself.
    is_file: bool = False
    arrived: bool = False  # The entry was made, or moved here.
    opened: bool = False  # Nothing more than that has happened to it.


class FolderWatch:
    """Owns an inotify instance. Where there is none to be had, it watches nothing."""

    _libc: ctypes.CDLL

    def __init__(self, *, wanted: bool = True, contents: bool = False) -> None:
        """With `contents` it also tells of files that are opened or written."""
        self._mask = _WANTED | (_MODIFY | _CLOSE_WRITE | _OPEN if contents else 0)
        self.descriptor = -1
        self.watches: dict[str, int] = {}
        self._folders: dict[int, str] = {}
        self._is_local: dict[int, bool] = {}
        self._limit = 0
        if sys.platform == "linux" and wanted:
            with suppress(OSError), open("/proc/sys/fs/inotify/max_user_watches") as file:
                self._libc = ctypes.CDLL(None)
                self.descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
                self._limit = int(file.read()) // _SHARE_OF_WATCHES if self.descriptor >= 0 else 0

    def add(self, folder: str, device: int) -> None:
        """Watch the folder if that is possible. It is then in `watches`."""
        number = -1
        if (folder in self.watches or len(self.watches) < self._limit) and self._on_local_disk(folder, device):
            number = self._libc.inotify_add_watch(self.descriptor, os.fsencode(folder), self._mask)
        if number != self.watches.get(folder):
            self.remove(folder)
            if number >= 0:
                self.watches.pop(self._folders.get(number, ""), None)  # The name that it had before it was moved.
                self.watches[folder], self._folders[number] = number, folder

    def report_writes(self, folder: str) -> None:
        """Also tell of its files that are overwritten in place, until it is next added."""
        if folder in self.watches:
            self._libc.inotify_add_watch(self.descriptor, os.fsencode(folder), _WANTED | _CLOSE_WRITE)

    def remove(self, folder: str) -> None:
        if (number := self.watches.pop(folder, None)) is not None:
            del self._folders[number]
            self._libc.inotify_rm_watch(self.descriptor, number)

    def _on_local_disk(self, folder: str, device: int) -> bool:
        if device not in self._is_local:
            statfs = (ctypes.c_ulong * 32)()  # Its first member is the type.
            self._is_local[device] = self._libc.statfs(os.fsencode(folder), statfs) == 0 and statfs[0] in _LOCAL
        return self._is_local[device]

    def changes(self) -> Iterator[FolderEvent]:
        """Those since the last call."""
        if self.descriptor < 0:
            return
        try:
            data, at = os.read(self.descriptor, 1024 * 1024), 0
        except BlockingIOError:
            return
        if len(data) > 1023 * 1024:  # More may be waiting, and a busy command could keep us reading for ever.
            yield FolderEvent(None)
        while at < len(data):
            number, mask, _, size = _EVENT.unpack_from(data, at)
            at += _EVENT.size + size
            if mask & _Q_OVERFLOW:
                yield FolderEvent(None)
            elif mask != _OPEN | _ISDIR and (folder := self._folders.get(number)):
                if mask & _IGNORED:
                    self.remove(folder)
                name = os.fsdecode(data[at - size : at].rstrip(b"\0"))
                is_file, arrived = bool(name) and not mask & _ISDIR, bool(mask & (_CREATE | _MOVED_TO))
                yield FolderEvent(folder, name, is_file, arrived, mask == _OPEN)

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)
        self.descriptor, self._limit = -1, 0
        self.watches.clear()


class OpenWatch:
    """Owns an inotify instance, which tells once of each watched file that it was opened. It is made on first use."""

    _libc: ctypes.CDLL

    def __init__(self) -> None:
        self._descriptor = -1

    def add(self, file: str) -> int:
        """The watch's number, which is negative if there is none to be had."""
        if self._descriptor < 0:
            self._libc = ctypes.CDLL(None)
            self._descriptor = self._libc.inotify_init1(getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_CLOEXEC", 0))
        return int(self._libc.inotify_add_watch(self._descriptor, os.fsencode(file), ctypes.c_uint32(_OPEN | _ONESHOT)))

    def remove(self, number: int) -> None:
        self._libc.inotify_rm_watch(self._descriptor, number)

    def opened(self) -> Iterator[int]:
        with suppress(BlockingIOError):
            while self._descriptor >= 0:
                events = _EVENT.iter_unpack(os.read(self._descriptor, 64 * 1024))  # Those of a file have no name.
                yield from (number for number, mask, _, _ in events if mask & _OPEN)

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1
