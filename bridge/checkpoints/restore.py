"""Carrying out a plan's steps. Each file is replaced in one step, and nothing is written through a link."""

import errno
import os
import stat
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from bridge.checkpoints import state
from bridge.checkpoints.objects import Objects, blob_id
from bridge.checkpoints.state import Change, State, is_folder, look
from bridge.checkpoints.words import FILES_STAY, cause
from bridge.host import no_follow
from bridge.host.files import patiently
from bridge.host.no_follow import open_parent


def _draft_name(thread: str) -> str:
    """A file is restored under this name and then renamed. It is always the same, so a leftover can be found."""
    return f".rpi-acp-{thread}.tmp"


def remove_drafts(paths: Iterable[str], thread: str) -> None:
    for parent in {os.path.dirname(path) for path in paths}:
        with suppress(OSError), open_parent(os.path.join(parent, _draft_name(thread))) as (folder, name):
            patiently(lambda: os.unlink(name, dir_fd=folder))


def restore(steps: Sequence[Change], objects: Objects, thread: str) -> dict[str, str]:
    """Gives the paths that could not be restored, each with its reason. One such path does not stop the others."""
    failed: dict[str, str] = {}

    def each(chosen: Iterable[Change], act: Callable[[Change], None]) -> None:
        for step in chosen:
            try:
                if step.path not in failed:
                    act(step)
            except OSError as error:
                holds_files = error.errno == errno.ENOTEMPTY
                failed[step.path] = FILES_STAY if holds_files else cause(error)

    def remove(step: Change) -> None:
        if not is_folder(step.before):
            _expect(step.path, step.before)
        if blob := state.blob_of(step.after):
            objects.read(blob)  # Nothing goes unless what replaces it can be had.
        with open_parent(step.path) as (folder, name):
            if is_folder(step.before):
                os.rmdir(name, dir_fd=folder)
            else:
                _unprotect(name)
                os.unlink(name, dir_fd=folder)

    def put(step: Change) -> None:
        assert step.after
        if not is_folder(step.after):
            _put_file(step.path, None if is_folder(step.before) else step.before, step.after, objects, thread)
        elif not is_folder(step.before):
            with open_parent(step.path) as (folder, name):
                os.mkdir(name, 0o700, dir_fd=folder)

    def make_writable(step: Change) -> None:
        assert step.before
        _expect(step.path, step.before)
        if step.before.mode & stat.S_IRWXU != stat.S_IRWXU:
            no_follow.set_folder_mode(step.path, step.before.mode | stat.S_IRWXU)

    def set_mode(step: Change) -> None:
        assert step.after
        no_follow.set_folder_mode(step.path, step.after.mode)

    parents_first = sorted(steps)
    children_first = parents_first[::-1]
    each((step for step in parents_first if is_folder(step.before)), make_writable)
    each(filter(_is_in_the_way, children_first), remove)
    each((step for step in parents_first if step.after), put)
    each((step for step in children_first if is_folder(step.after)), set_mode)
    return failed


def _is_in_the_way(step: Change) -> bool:
    """A file or a link can be replaced in one step, but not by a folder, nor a folder by one of them."""
    return bool(step.before) and (not step.after or is_folder(step.before) != is_folder(step.after))


def _expect(path: str, planned: State | None) -> None:
    """The user agreed to replace what the plan saw, and only that has been kept."""
    if look(path, blob_id).state != planned:
        raise OSError("it changed after the plan was made")


def _unprotect(name: str) -> None:
    """Windows neither removes nor replaces a read-only file."""
    if sys.platform == "win32" and os.path.isfile(name) and not os.path.islink(name):
        os.chmod(name, stat.S_IWRITE)


def _put_file(path: str, planned: State | None, wanted: State, objects: Objects, thread: str) -> None:
    with open_parent(path) as (folder, name):
        draft = os.path.join(os.path.dirname(name), _draft_name(thread))
        try:
            if wanted.kind == "link":
                os.symlink(wanted.data, draft, dir_fd=folder)
            else:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | no_follow.FILE_FLAGS
                with open(os.open(draft, flags, 0o600, dir_fd=folder), "wb") as file:
                    file.write(objects.read(wanted.data))
                    file.flush()
                    if sys.platform == "win32":
                        os.chmod(draft, wanted.mode)
                    else:
                        with suppress(OSError):  # A bridge that runs as root must not take the file from its owner.
                            old = os.lstat(name, dir_fd=folder)
                            os.fchown(file.fileno(), old.st_uid, old.st_gid)
                        os.fchmod(file.fileno(), wanted.mode)
            _expect(path, planned)
            _unprotect(name)
            patiently(lambda: os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder))
        except OSError:
            with suppress(OSError):
                os.unlink(draft, dir_fd=folder)
            raise
