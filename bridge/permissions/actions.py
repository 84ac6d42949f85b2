"""What can be asked about."""

from msgspec import Struct

from bridge.workspace.paths import Place


class ReadFile(Struct, frozen=True):
    file: Place


class ChangeFile(Struct, frozen=True):
    file: Place


class RunCommand(Struct, frozen=True):
    """A command for our own `bash`, which starts in the workspace's first root."""

    command: str
    outside_sandbox: bool = False
    beyond_undo: tuple[str, ...] = ()  # Paths that it asks to write, although no checkpoint holds them.
    is_job: bool = False


class ForeignCommand(Struct, frozen=True):
    """A command that somebody else's tool will run, in a shell and a place that we know nothing of."""

    command: str


class Connect(Struct, frozen=True):
    """Reaching hosts, which are named as in `Destination.name`."""

    hosts: tuple[str, ...]
    only_fetches: bool = False  # It is `web_fetch`, and no command.


class UseTool(Struct, frozen=True):
    """An MCP tool, a server's request for the model, or a tool that we do not know."""

    name: str
    title: str = ""


class Harmless(Struct, frozen=True):
    """A tool that touches nothing, such as the one that updates the plan."""


class LoadProjectCode(Struct, frozen=True):
    """Trusting the project, so that rpi loads its extensions and settings."""


Action = ReadFile | ChangeFile | RunCommand | ForeignCommand | Connect | UseTool | Harmless | LoadProjectCode
