"""A profile of each real client that has been run: what it announces, how it serves files, and how it picks."""

from dataclasses import dataclass

from tests.support import buffers

_FILES = {"fs": {"readTextFile": True, "writeTextFile": True}}


@dataclass(frozen=True)
class Profile:
    name: str
    can: dict
    files: type = buffers.WellBehaved
    picks_last: bool = False  # It keeps one option for each kind, and a later one replaces an earlier.


REAL_ZED = Profile(
    "zed", _FILES | {"terminal": True, "_meta": {"terminal_output": True, "terminal-auth": True}}, buffers.Zed
)
CODECOMPANION = Profile("CodeCompanion.nvim", _FILES, buffers.CodeCompanion, picks_last=True)
TOAD = Profile("toad", _FILES | {"terminal": True}, buffers.Toad)
AGENT_SHELL = Profile("agent-shell", _FILES)
PROFILES = (REAL_ZED, CODECOMPANION, TOAD, AGENT_SHELL)
