"""Copying a session: a fork, or our own copy of a session of rpi's terminal."""

import os
import re
import shutil
import uuid
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread
from msgspec import DecodeError, json, structs

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.host.files import for_any_depth, make_private_folder, patiently, write_atomically
from bridge.rpi.client import launch
from bridge.rpi.errors import Refused
from bridge.rpi.transcripts import find_transcript, with_stand_in, without_stand_in
from bridge.store.record import Record, read_record, write_record
from bridge.store.saved import SESSION_ID, Saved, find_saved
from bridge.store.terminal import find_terminal_session

_COMPANION = ".progress.jsonl"  # From rpi 0.17 on, a transcript cannot be opened without it.
_THINKING = rb'("thinking":"(?:[^"\\]++|\\.)*+")'


async def fork_saved(config: Config, source_id: str, cwd: str) -> str:
    """Gives the new session's id. The source may be open, here or elsewhere."""
    source = await anyio.to_thread.run_sync(_find_source, config, source_id, cwd)
    return await _copy(config, source, cwd, None)


async def copy_if_from_terminal(config: Config, session_id: str, cwd: str) -> None:
    """For an id that is not among our sessions. The copy gets that id."""
    if original := await anyio.to_thread.run_sync(find_terminal_session, config, cwd, session_id):
        await _copy(config, original, cwd, session_id)


def _find_source(config: Config, session_id: str, cwd: str) -> Saved | Path:
    try:
        return find_saved(config.session_dir, session_id)
    except BridgeError as error:
        if error.kind == "unknown_session" and (original := find_terminal_session(config, cwd, session_id)):
            return original
        raise


async def _copy(config: Config, source: Saved | Path, cwd: str, wanted_id: str | None) -> str:
    """rpi chooses the id, and its folder cannot be moved while it runs. So the copy is made aside, and then moved."""
    staging = config.session_dir / f".fork-{uuid.uuid4()}"
    try:
        original = source if isinstance(source, Path) else Path(source.transcript)
        snapshot = await anyio.to_thread.run_sync(_snapshot, original, staging / ".source")
        args = [f"--fork={snapshot}", f"--session-dir={staging}", "--no-skills", "--no-prompt-templates"]
        async with launch(config, Path(cwd), args) as rpi:
            given_id = (await rpi.read_state()).session_id
        if not SESSION_ID.fullmatch(given_id):
            raise Refused(f"rpi gave the fork the id {given_id!r}, which is not a UUID.")
        target = config.session_dir / (wanted_id or given_id)
        await anyio.to_thread.run_sync(_finish, source, staging, given_id, target)
    finally:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(partial(shutil.rmtree, for_any_depth(staging), ignore_errors=True))
    return target.name


def _snapshot(original: Path, folder: Path) -> Path:
    """rpi repairs the file that it forks, even under another rpi that is writing it. So it gets a copy."""
    make_private_folder(folder)
    copy = folder / original.name
    data = original.read_bytes()
    whole, newline, rest = data.rpartition(b"\n")
    copy.write_bytes(with_stand_in(whole + newline if newline and not _is_whole_line(rest) else data + b"\n"))
    companion = Path(f"{original}{_COMPANION}")
    if companion.is_file() and not companion.is_symlink():
        shutil.copyfile(companion, f"{copy}{_COMPANION}")
    return copy


def _is_whole_line(line: bytes) -> bool:
    try:
        json.decode(line)
    except (DecodeError, UnicodeError, RecursionError):
        return False
    return True


def _finish(source: Saved | Path, staging: Path, given_id: str, target: Path) -> None:
    shutil.rmtree(staging / ".source")
    if not (transcript := find_transcript(str(staging), given_id)):
        raise Refused("rpi did not write the fork.")
    write_atomically(Path(transcript.path), without_stand_in(Path(transcript.path).read_bytes()))
    if isinstance(source, Saved):
        _take_files(source.folder, staging, Path(transcript.path), target.name)
        write_record(staging, structs.replace(read_record(source.folder), cwd=None, version=Record().version))
    else:
        write_record(staging, Record(from_terminal=True))
    if target.name != given_id:
        _change_id(Path(transcript.path), given_id, target.name)
    try:
        patiently(lambda: staging.rename(target))
    except OSError:
        if not find_transcript(str(target), target.name):  # Else another window has just made the same copy.
            raise


def _take_files(source: Path, staging: Path, transcript: Path, new_id: str) -> None:
    """Copy the folders that the history can name, and make it name the copies. The source may be deleted later."""
    with os.scandir(source) as entries:
        names = [each.name for each in entries if each.is_dir() and not each.name.startswith((".", "--"))]
    for name in names:
        shutil.copytree(source / name, staging / name, symlinks=True, ignore=shutil.ignore_patterns(".*.tmp"))
    if names:
        folders = b"|".join(re.escape(os.fsencode(name)) for name in names)
        # Providers sign the model's thinking and refuse it once it is changed, so that is passed over.
        named = re.compile(_THINKING + b"|" + source.name.encode() + rb"(?=[/\\]++(?:" + folders + rb")\b)")
        write_atomically(transcript, named.sub(lambda found: found[1] or new_id.encode(), transcript.read_bytes()))


def _change_id(transcript: Path, old: str, new: str) -> None:
    """No rpi has the files open. Their other neighbours are locks and caches, which rpi makes again."""
    for file in list(transcript.parent.iterdir()):
        if file.name.endswith(".jsonl"):
            data = file.read_bytes().replace(old.encode(), new.encode())
            write_atomically(file.with_name(file.name.replace(old, new)), data)
        file.unlink()
