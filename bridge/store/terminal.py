"""One history with rpi's terminal: finding its sessions, and handing it one of ours. All of it blocks."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from bridge.config import Config
from bridge.host.files import for_any_depth
from bridge.rpi.locate import find_rpi
from bridge.rpi.reader import Reader
from bridge.rpi.resource_files import names_in
from bridge.rpi.settings import Settings
from bridge.rpi.transcripts import folder_name
from bridge.store.record import Record
from bridge.store.removal import HIDDEN
from bridge.store.saved import SESSION_ID, Saved

# PowerShell takes the typographic quotes for quotes too.
_POWERSHELL_QUOTES = str.maketrans({quote: quote * 2 for quote in "'\u2018\u2019\u201a\u201b"})


def terminal_sessions(config: Config, cwd: str) -> Iterator[tuple[str, Path]]:
    """The id and the transcript of each session that rpi's terminal began in a project."""
    root = Path(os.path.realpath(cwd))
    folder = Settings.read(config, root).terminal_sessions / folder_name(str(root))
    # Inside the project, the files may have come with a clone.
    reader = Reader(for_any_depth(root) if Path(os.path.normpath(folder)).is_relative_to(root) else None)
    folder = for_any_depth(folder)
    hidden = set(names_in(config.session_dir / HIDDEN))
    for name in names_in(folder):
        session_id, file = name.removesuffix(".jsonl").rpartition("_")[2], folder / name
        is_transcript = name.endswith(".jsonl") and SESSION_ID.fullmatch(session_id)
        if is_transcript and session_id not in hidden and os.path.isfile(file) and reader.reaches(file):
            yield session_id, file


def find_terminal_session(config: Config, cwd: str, session_id: str) -> Path | None:
    return next((file for each, file in terminal_sessions(config, cwd) if each == session_id), None)


def terminal_command(config: Config, saved: Saved, record: Record, cwd: str, *, approve: bool) -> str:
    """A line for a POSIX shell, or for PowerShell on Windows, that continues a thread in rpi's terminal.

    It forks, because rpi refuses a session that the editor still has open. The list then shows the fork too.
    rpi trusts every project by default, so `approve` is false for one that the user has not let run its code.
    """
    words = [*find_rpi(config).command, f"--fork={saved.transcript}"]
    if record.model:
        provider, _, model = record.model.partition("/")
        words += [f"--provider={provider}", f"--model={model}"]
    if record.thinking_level:
        words.append(f"--thinking={record.thinking_level}")
    if not approve:
        words.append("--no-approve")
    agent_dir = None if config.agent_dir == config.home / ".rpi" / "agent" else str(config.agent_dir)
    return (powershell_line if os.name == "nt" else posix_line)(cwd, agent_dir, words)


def posix_line(cwd: str, agent_dir: str | None, words: Sequence[str]) -> str:
    variable = f"RPI_CODING_AGENT_DIR={shlex.quote(agent_dir)} " if agent_dir else ""
    return f"cd {shlex.quote(cwd)} && {variable}{shlex.join(words)}"


def powershell_line(cwd: str, agent_dir: str | None, words: Sequence[str]) -> str:
    def quote(word: str) -> str:
        return f"'{word.translate(_POWERSHELL_QUOTES)}'"

    variable = f"$env:RPI_CODING_AGENT_DIR = {quote(agent_dir)}; " if agent_dir else ""
    return f"Set-Location -ErrorAction Stop -LiteralPath {quote(cwd)}; {variable}& {' '.join(map(quote, words))}"
