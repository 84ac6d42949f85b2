"""What deleting and forking a session mean for its checkpoints. Both block."""

from contextlib import suppress
from pathlib import Path

from bridge.checkpoints.journal import FILE, Forked, Journal
from bridge.checkpoints.objects import Objects, make_repository
from bridge.checkpoints.state import blobs_in
from bridge.checkpoints.store import Lease, Store, new_id
from bridge.host.files import write_atomically


def delete_checkpoints(session_folder: Path, store_folder: Path) -> None:
    """Call after the session is closed, and before its folder is removed."""
    journal = Journal(session_folder)
    with suppress(OSError):  # What is left goes when the store is pruned.
        Store(store_folder).forget(journal.thread)
    journal.path.unlink(missing_ok=True)


def fork_checkpoints(source: Path, target: Path, store_folder: Path, before_entry_id: str | None = None) -> None:
    """Give the session in `target` the turns of `source`, or those before the prompt with this id. Raises `OSError`."""
    if not (source / FILE).exists():
        return
    store = Store(store_folder)
    write_atomically(target / FILE, (source / FILE).read_bytes())
    try:
        journal = Journal(target)
        theirs = Objects(store.thread(journal.thread))
        ids = [turn.entry_id for turn in journal.turns]
        keep = len(ids)
        if before_entry_id and before_entry_id in ids:
            keep = ids.index(before_entry_id)
        elif before_entry_id:  # It is from the middle of a turn, or from before the first. rpi's ids sort by time.
            keep = next((place for place, each in enumerate(ids) if each and each > before_entry_id), keep)
        journal.commit(Forked(new_id(), keep))
    except OSError:
        (target / FILE).unlink()  # Two sessions must never share a repository: deleting one would empty it.
        raise
    lease = Lease(store, journal.thread, [])
    try:
        make_repository(store.thread(journal.thread))
        ours = Objects(store.thread(journal.thread))
        for blob in blobs_in(change for turn in journal.turns for change in turn.changes):
            if theirs.has(blob):
                ours.take(blob, theirs)
    finally:
        lease.release()
