"""What the command line asks for. `flags.py` reads it."""

import os
import sys

from msgspec import Struct

USAGE = """\
rpi-acp-bridge: the rpi coding agent in Zed and other editors that speak ACP

  rpi-acp-bridge [OPTIONS]            serve ACP on stdin and stdout; your editor runs this
  rpi-acp-bridge --install-zed        register with Zed  [--settings FILE] [--command FILE] [--dry-run]
  rpi-acp-bridge --uninstall-zed      remove that entry  [--settings FILE] [--dry-run]
  rpi-acp-bridge --print-zed          print the entry    [--command FILE]
  rpi-acp-bridge --setup              log in, or replace a key  [--provider ID]
  rpi-acp-bridge --doctor             check everything that a session needs
  rpi-acp-bridge --ask TEXT           run one turn here  [--trace]
  rpi-acp-bridge --help | --version

Options:
  --start-mode MODE    the mode of new sessions: ask (the default), acceptEdits, auto, plan or bypass
  --bypass             open new sessions in the mode where no tool asks, even without the plugin
  --permission-gate    ask before tools run (the default)
  --acp                serve, and register with Zed if that has not been done
  --model PROVIDER/ID, --provider ID, --thinking LEVEL and rpi's other ordinary flags
  -- FLAGS...          any other flags for rpi, such as an extension's

Environment: RPI_BIN, RPI_CODING_AGENT_DIR, RPI_ACP_SESSION_DIR, RPI_ACP_APPROVAL_TIMEOUT, RPI_ACP_LOG,
RPI_ACP_DEBUG, RPI_ACP_NO_PERMISSION_GATE, RPI_ACP_NO_SANDBOX, RPI_ACP_NO_AUTO_REGISTER_ZED, ZED_SETTINGS"""


class UsageError(Exception):
    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class Arguments(Struct):
    """The defaults are those of an empty command line."""

    command: str = "serve"
    ask: str = ""
    settings: str | None = None
    executable: str | None = None  # `--command`
    start_mode: str | None = None
    bypass: bool = False
    permission_gate: bool = False
    acp: bool = False
    dry_run: bool = False
    trace: bool = False
    ordinary: list[str] = []  # The flags of rpi's that we know, in the order in which they were given.
    after_dashes: list[str] = []

    @property
    def rpi_args(self) -> list[str]:
        return self.ordinary + self.after_dashes

    @property
    def for_serving(self) -> list[str]:
        """What an editor must start us with, to get the same."""
        words = []
        if self.bypass:
            words.append("--bypass")
        if self.permission_gate:
            words.append("--permission-gate")
        if self.start_mode:
            words += ["--start-mode", self.start_mode]
        words += self.ordinary
        if self.after_dashes:
            words += ["--", *self.after_dashes]
        return words


def has_terminal() -> bool:
    """Whether a person can answer on stdin. To `isatty`, Windows' null device is a terminal too."""
    if sys.platform == "win32":
        return sys.stdin is not None and type(sys.stdin.buffer.raw).__name__ == "_WindowsConsoleIO"  # type: ignore[union-attr]
    return os.isatty(0)
