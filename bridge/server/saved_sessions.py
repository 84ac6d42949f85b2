"""Listing, copying and removing sessions on disk. A new session needs none of this, so each imports its own parts."""

from contextlib import suppress
from pathlib import Path

from anyio.to_thread import run_sync

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.importing import import_in_thread
from bridge.store.saved import Saved, check_cwd, find_saved


async def list_page(config: Config, cwd: str | None, cursor: str | None, window: str | None) -> dict[str, object]:
    await import_in_thread("bridge.store.listing")
    from bridge.store.listing import list_sessions

    return await run_sync(list_sessions, config, cwd, cursor, window)


async def find(config: Config, session_id: str, cwd: str) -> Saved:
    """A session that rpi's terminal began becomes ours, under the id that the list gave."""
    try:
        return await run_sync(find_saved, config.session_dir, session_id)
    except BridgeError as error:
        if error.kind != "unknown_session":
            raise
    await import_in_thread("bridge.store.fork")
    from bridge.store.fork import copy_if_from_terminal

    await copy_if_from_terminal(config, session_id, cwd)
    return await run_sync(find_saved, config.session_dir, session_id)


async def fork(config: Config, source_id: str, cwd: str) -> str:
    """Gives the new session's id."""
    await import_in_thread("bridge.store.fork")
    from bridge.store.fork import fork_saved

    return await fork_saved(config, source_id, cwd)


async def copy_checkpoints(
    config: Config, source_id: str, session_id: str, cwd: str, before_prompt: str | None
) -> None:
    await import_in_thread("bridge.checkpoints.lifecycle")
    from bridge.checkpoints.lifecycle import fork_checkpoints

    def copy() -> None:
        with suppress(OSError, BridgeError):  # The fork works without them, and a terminal's session has none.
            source = find_saved(config.session_dir, source_id)
            check_cwd(source, cwd)  # In another project, an undo must not reach back into the source's files.
            fork_checkpoints(source.folder, config.session_dir / session_id, config.checkpoint_store, before_prompt)

    await run_sync(copy)


async def delete(config: Config, session_id: str) -> None:
    await import_in_thread("bridge.checkpoints.lifecycle", "bridge.store.removal", "bridge.workspace.undecided")
    from bridge.checkpoints.lifecycle import delete_checkpoints
    from bridge.store.removal import delete_saved
    from bridge.workspace.undecided import Undecided

    def release(folder: Path) -> None:
        Undecided(config.undecided_folder, ()).take_over(folder)
        delete_checkpoints(folder, config.checkpoint_store)

    await run_sync(delete_saved, config.session_dir, session_id, release)


async def sweep_unused(config: Config) -> None:
    with suppress(BridgeError):  # The next bridge will do it.
        await import_in_thread("bridge.store.removal")
        from bridge.store.removal import sweep

        await run_sync(sweep, config.session_dir, abandon_on_cancel=True)
