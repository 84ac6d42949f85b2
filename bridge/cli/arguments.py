"""Reading the command line. It is done by hand: rpi's flags pass through in order, and argparse is slow to import."""

from collections.abc import Sequence

from msgspec import Struct

from bridge import rpi_flags

USAGE = """\
rpi-acp-bridge: the rpi coding agent in Zed and other editors that speak ACP

  rpi-acp-bridge [OPTIONS]            serve ACP on stdin and stdout; your editor runs this
  rpi-acp-bridge --install-zed        register with Zed  [--settings FILE] [--command FILE] [--dry-run]
  rpi-acp-bridge --uninstall-zed      remove that entry  [--settings FILE] [--dry-run]
  rpi-acp-bridge --print-zed          print the entry    [--command FILE]
  rpi-acp-bridge --setup              log in             [--provider ID]
  rpi-acp-bridge --doctor             check everything that a session needs
  rpi-acp-bridge --ask TEXT           run one turn here  [--trace]
  rpi-acp-bridge --help | --version

Options:
  --start-mode MODE    the mode of new sessions: ask (the default), acceptEdits, auto, plan or bypass
  --bypass             start sessions in the mode where no tool asks
  --permission-gate    ask before tools run (the default)
  --acp                serve, and register with Zed if that has not been done
  --model PROVIDER/ID, --provider ID, --thinking LEVEL and rpi's other ordinary flags
  -- FLAGS...          any other flags for rpi, such as an extension's

Environment: RPI_BIN, RPI_CODING_AGENT_DIR, RPI_ACP_SESSION_DIR, RPI_ACP_APPROVAL_TIMEOUT, RPI_ACP_LOG,
RPI_ACP_DEBUG, RPI_ACP_NO_PERMISSION_GATE, RPI_ACP_NO_SANDBOX, RPI_ACP_NO_AUTO_REGISTER_ZED, ZED_SETTINGS"""

_COMMANDS = ("setup", "install-zed", "uninstall-zed", "print-zed", "doctor", "help", "version")
_SHORT = {"-h": "--help", "-V": "--version"}
_ONLY_WITH = {
    "--settings": ("install-zed", "uninstall-zed", "doctor"),
    "--command": ("install-zed", "print-zed"),
    "--dry-run": ("install-zed", "uninstall-zed"),
    "--trace": ("ask",),
}


class UsageError(Exception):
    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class Arguments(Struct):
    command: str = "serve"
    own: dict[str, str] = {}  # Our flags, with their values.
    ordinary: list[str] = []
    after_dashes: list[str] = []

    @property
    def rpi_args(self) -> list[str]:
        return self.ordinary + self.after_dashes

    @property
    def for_serving(self) -> list[str]:
        """What an editor must start us with, to get the same."""
        own = ["--bypass"] * ("--bypass" in self.own)
        if "--start-mode" in self.own:
            own += ["--start-mode", self.own["--start-mode"]]
        return own + self.ordinary + (["--", *self.after_dashes] if self.after_dashes else [])


def parse(argv: Sequence[str]) -> Arguments:
    parsed, words = Arguments(), list(argv)
    while words and parsed.command not in ("help", "version"):
        word = words.pop(0)
        flag, has_value, value = _SHORT.get(word, word).partition("=")
        if word == "--":
            # An editor starts a terminal login by adding `--setup` to the end of our arguments.
            parsed.after_dashes, words = (words[:-1], words[-1:]) if words[-1:] == ["--setup"] else (words, [])
        elif flag.removeprefix("--") in _COMMANDS and not has_value:
            _choose(parsed, flag.removeprefix("--"))
        elif flag in ("--bypass", "--permission-gate", "--acp", "--dry-run", "--trace") and not has_value:
            parsed.own[flag] = ""
        elif flag in rpi_flags.SWITCHES and not has_value:
            parsed.ordinary.append(word)
        elif flag in rpi_flags.WITH_VALUE or flag in ("--ask", "--settings", "--command", "--start-mode"):
            if not has_value and words and (flag == "--ask" or not words[0].startswith("-")):
                value = words.pop(0)
            if not value.strip() and not (has_value and flag == "--system-prompt"):
                raise UsageError(f"{flag} needs a value", 2 if flag == "--provider" else 1)
            if flag in rpi_flags.WITH_VALUE:
                parsed.ordinary += [word] if has_value else [flag, value]
            else:
                parsed.own[flag] = value
            if flag == "--ask":
                _choose(parsed, "ask")
        else:
            raise UsageError(rpi_flags.refusal([word]) or f"unknown command (try --help): {flag}")
    if parsed.command not in ("help", "version"):
        _check(parsed)
    return parsed


def _choose(parsed: Arguments, command: str) -> None:
    if parsed.command not in ("serve", command) and command not in ("help", "version"):
        raise UsageError(f"--{parsed.command} and --{command} cannot be combined")
    parsed.command = command


def _check(parsed: Arguments) -> None:
    if refusal := rpi_flags.refusal(parsed.rpi_args):
        raise UsageError(refusal)
    if "--bypass" in parsed.own and "--permission-gate" in parsed.own:
        raise UsageError("--bypass and --permission-gate contradict each other")
    for flag, commands in _ONLY_WITH.items():
        if flag in parsed.own and parsed.command not in commands:
            raise UsageError(f"{flag} goes with --{' or --'.join(commands)}")
