"""Picking up after a bridge that was killed during a call or an undo. It blocks."""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from bridge.checkpoints import git_state, snapshot
from bridge.checkpoints.journal import GitChanged
from bridge.checkpoints.recorder import Recorder
from bridge.checkpoints.scanner import Uncovered
from bridge.checkpoints.words import cause
from bridge.markdown import code
from bridge.workspace.replacing import remove_drafts


def recover(recorder: Recorder, notice: Callable[[str], None]) -> None:
    """Compare what that bridge had seen before the call with the present."""
    journal, watching = recorder.journal, recorder.journal.watching
    if journal.turns and (watching.roots or watching.files or watching.git):
        turn = journal.turns[-1]
        known = len(turn.changes) + len(turn.git)
        with recorder.leased():
            recorder.record(recorder.changed_from(watching.files, "interrupted"))
            if watching.git:
                with suppress(OSError, ValueError):  # An undo then still sees that HEAD has moved.
                    _compare_git(recorder)
            for root in watching.roots:
                try:
                    _compare(recorder, root)
                except (Uncovered, OSError) as error:
                    where = code(recorder.coverage.spell(root))
                    notice(f"What an interrupted command did in {where} cannot be undone: {cause(error)}.")
        for root in watching.roots:
            with suppress(OSError):  # While it is there, pruning spares its copies.
                recorder.baseline(root).unlink()
        if len(turn.changes) + len(turn.git) > known:
            notice(
                f"Turn {len(journal.turns)} was cut short while it was changing files, so its work may be half done. "
                f"/diff shows the changes, and /rewind {len(journal.turns)} takes them back."
            )
    if journal.cut_short:
        folders = {str(folder) for path in journal.cut_short.steps for folder in Path(path).parents}
        for folder in folders:
            remove_drafts(folder)


def _compare(recorder: Recorder, root: str) -> None:
    scanner = recorder.coverage.new_scanner(root)
    scanner.latest = snapshot.load(recorder.baseline(root))
    if not scanner.latest:
        raise Uncovered("its snapshot is no longer in the store")
    scanner.attach()
    with closing(scanner):
        changes = scanner.scan()
    recorder.take_copies(changes, scanner)
    recorder.record([change._replace(doubt="interrupted") for change in changes])


def _compare_git(recorder: Recorder) -> None:
    earlier = git_state.load(recorder.git_baseline)
    now = {repository: git_state.read(recorder.coverage.git, repository) for repository in earlier}
    if changes := git_state.differences(earlier, now, "interrupted"):
        recorder.journal.add(GitChanged(changes))
