"""Carrying out a plan's steps, so that no content that belongs in the workspace is ever gone from it.

Every file is first written as a draft, which changes nothing. Then the drafts take their places, and only then is
anything removed.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress

from bridge.checkpoints.objects import Objects, blob_id
from bridge.checkpoints.state import Change, State, blob_of, is_folder, look
from bridge.checkpoints.words import FILES_STAY, HOLDS_CONTENT, cause
from bridge.host.no_follow import open_parent, set_folder_mode
from bridge.workspace.paths import folded, is_below, parents
from bridge.workspace.replacing import ChangedMeanwhile, FileDraft, Stamp, stamp_at, unprotect

_CHANGED = "it changed after the plan was made"


class NotWritten(Exception):
    """A draft could not be written, so nothing has been changed."""

    def __init__(self, path: str, error: OSError) -> None:
        super().__init__(cause(error))
        self.path = path


class Restoration:
    """Owns the drafts of one undo or redo. `linked` has the inodes whose every name is to get the content back."""

    def __init__(self, steps: Sequence[Change], objects: Objects, linked: Mapping[str, int]) -> None:
        self._steps = sorted(steps)  # Parents first.
        self._new = {step.path for step in steps if not step.before}
        self._objects = objects
        self._linked = linked
        self._drafts: dict[str, FileDraft] = {}
        self._displaced: set[str | None] = set()  # The contents that have been replaced or removed so far.
        self.failed: dict[str, str] = {}  # Each path that stays as it is, with the reason.
        self.lacked_room = False

    def run(self) -> None:
        """Raises `NotWritten`. After that point, a path that fails does not stop the others."""
        steps, children_first = self._steps, self._steps[::-1]
        with ExitStack() as drafts:
            self._each((step for step in steps if is_folder(step.before)), _open_up)
            try:
                for step in steps:
                    if step.after and not is_folder(step.after):
                        self._write_draft(step, step.after, drafts)
            except NotWritten:
                drafts.close()
                self._set_modes((step.path, step.before) for step in children_first)
                raise
            self._each(in_the_way := _in_the_way(children_first), self._remove)
            self._each((step for step in steps if step.after), self._put)
            for step in steps:
                if step.path in self.failed:
                    self._rescue(step)
        unrestored = [step for step in steps if step.path in self.failed and step.after]
        missing = {blob_of(step.after) for step in unrestored}
        # A file that has not come back may have been renamed and then changed, so any new file may be what is left.
        is_any_gone = any(not step.before for step in unrestored)
        going = sorted({step for step in steps if not step.after}.difference(in_the_way), reverse=True)
        for step in going:
            if blob_of(step.before) and (is_any_gone or blob_of(step.before) in missing):
                self.failed.setdefault(step.path, HOLDS_CONTENT)
        self._each(going, self._remove)
        self._set_modes((step.path, step.before if step.path in self.failed else step.after) for step in children_first)

    def _each(self, steps: Iterable[Change], act: Callable[[Change], None]) -> None:
        for step in steps:
            try:
                if step.path not in self.failed:
                    act(step)
            except ChangedMeanwhile:
                self.failed[step.path] = _CHANGED
            except OSError as error:
                self.failed[step.path] = FILES_STAY if error.errno == errno.ENOTEMPTY else cause(error)
                self.lacked_room |= error.errno in (errno.ENOSPC, errno.EDQUOT)

    def _write_draft(self, step: Change, wanted: State, drafts: ExitStack) -> None:
        # A folder that is yet to be made may seem to be there, if one that must go first is spelt almost like it.
        there = (each for each in parents(step.path) if each not in self._new and is_folder(look(each, blob_id).state))
        folder = next(there, os.path.dirname(step.path))
        draft = self._drafts[step.path] = drafts.enter_context(closing(FileDraft(step.path, folder)))
        try:
            if wanted.kind == "link":
                draft.link_to(wanted.data)
            else:
                now = stamp_at(step.path) if step.path in self._linked else None
                is_linked = now is not None and now.inode == self._linked[step.path]
                draft.write(self._objects.read(wanted.data), mode=wanted.mode, keep_links=is_linked)
        except OSError as error:
            raise NotWritten(step.path, error) from error

    def _put(self, step: Change) -> None:
        if is_folder(step.after):
            if not is_folder(step.before):
                with open_parent(step.path) as (folder, name):
                    os.mkdir(name, 0o700, dir_fd=folder)
            return
        self._drafts[step.path].put_in_place(_stamp_if(step.path, None if is_folder(step.before) else step.before))
        self._displaced.add(blob_of(step.before))

    def _rescue(self, failed: Change) -> None:
        """After `a` and `b` were swapped, the one that is restored has taken the place of the other's content."""
        if (blob := blob_of(failed.after)) and blob in self._displaced:
            with suppress(OSError, ChangedMeanwhile):
                self.failed[failed.path] += f". Its content was put in {self._drafts[failed.path].rescue()}"

    def _remove(self, step: Change) -> None:
        if not is_folder(step.before):
            _stamp_if(step.path, step.before)
        with open_parent(step.path) as (folder, name):
            if is_folder(step.before):
                os.rmdir(name, dir_fd=folder)
            else:
                unprotect(name)
                os.unlink(name, dir_fd=folder)
        self._displaced.add(blob_of(step.before))

    def _set_modes(self, states: Iterable[tuple[str, State | None]]) -> None:
        for path, state in states:
            if state and is_folder(state):
                with suppress(OSError):  # It could not be made, which has been noted.
                    set_folder_mode(path, state.mode)


def _open_up(step: Change) -> None:
    assert step.before
    _stamp_if(step.path, step.before)
    if step.before.mode & stat.S_IRWXU != stat.S_IRWXU:
        set_folder_mode(step.path, step.before.mode | stat.S_IRWXU)


def _in_the_way(children_first: Sequence[Change]) -> list[Change]:
    """A file can be replaced in one step, but not by a folder, nor a folder by a file, nor `A` by `a` on every disk."""
    names = {folded(step.path) for step in children_first if step.after and not step.before}
    places = [
        step.path
        for step in children_first
        if step.before
        and (is_folder(step.before) != is_folder(step.after) if step.after else folded(step.path) in names)
    ]
    return [step for step in children_first if step.before and places and is_below(step.path, places)]


def _stamp_if(path: str, planned: State | None) -> Stamp | None:
    """The user agreed to replace what the plan saw, and only that has been kept."""
    stamp = stamp_at(path)
    if look(path, blob_id).state != planned:
        raise ChangedMeanwhile
    return stamp
