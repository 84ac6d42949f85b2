"""What can be asked about."""

from dataclasses import dataclass

from bridge.workspace.paths import Place


@dataclass(frozen=True)
class ReadFile:
    file: Place


@dataclass(frozen=True)
class ChangeFile:
    file: Place


@dataclass(frozen=True)
class RunCommand:
    """A command for our own `bash`, which starts in the workspace's first root."""

    command: str
    outside_sandbox: bool = False


@dataclass(frozen=True)
class ForeignCommand:
    """A command that somebody else's tool will run, in a shell and a place that we know nothing of."""

    command: str


@dataclass(frozen=True)
class UseTool:
    """An MCP tool, a server's request for the model, or a tool that we do not know."""

    name: str
    title: str = ""


@dataclass(frozen=True)
class Harmless:
    """A tool that touches nothing, such as the one that updates the plan."""


@dataclass(frozen=True)
class LoadProjectCode:
    """Trusting the project, so that rpi loads its extensions and settings."""


Action = ReadFile | ChangeFile | RunCommand | ForeignCommand | UseTool | Harmless | LoadProjectCode
