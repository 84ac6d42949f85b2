"""Forking a saved session."""

import shutil
import uuid
from pathlib import Path

from bridge.config import Config
from bridge.host.files import make_private_folder
from bridge.rpi.command_line import launch
from bridge.rpi.errors import Refused
from bridge.rpi.messages import State
from bridge.store.record import read_record, write_record
from bridge.store.saved import SESSION_ID, Saved


async def fork_saved(config: Config, source: Saved, cwd: str) -> str:
    """rpi chooses the id, and its folder cannot be moved while it runs. So the copy is made aside, and then moved."""
    staging = config.session_dir / f".fork-{uuid.uuid4()}"
    make_private_folder(staging)
    try:
        args = [f"--fork={source.transcript}", f"--session-dir={staging}"]
        async with launch(config, Path(cwd), [*args, "--no-skills"]) as rpi:
            session_id = (await rpi.ask("get_state", State)).session_id
        if not SESSION_ID.fullmatch(session_id):
            raise Refused(f"rpi gave the fork the id {session_id!r}, which is not a UUID.")
        write_record(staging, read_record(source.folder))
        staging.rename(config.session_dir / session_id)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return session_id
