"""What the editor asks for when it opens a session, and which of our tools that session's rpi gets."""

from msgspec import Struct

from bridge.markdown import paragraphs
from bridge.mcp.servers import McpServer
from bridge.rpi.command_line import SystemPrompt
from bridge.rpi.content import Definition
from bridge.rpi.settings import Settings
from bridge.rpi_flags import values_of
from bridge.tools.agent_tool import AGENT_TOOL
from bridge.tools.bash import JOB_TOOLS, bash_definition
from bridge.tools.file_definitions import FILE_TOOLS
from bridge.tools.web_fetch import WEB_FETCH_TOOL


class Setup(Struct, frozen=True):
    cwd: str
    additional: tuple[str, ...]
    mcp_servers: tuple[McpServer, ...] | None  # None keeps those of an open session.
    system_prompt: SystemPrompt
    added: tuple[str, ...] = ()  # The real paths of the folders that rules add.

    @property
    def roots(self) -> tuple[str, ...]:
        return self.cwd, *self.additional, *self.added

    @property
    def full_system_prompt(self) -> SystemPrompt:
        folders = "".join(f"\n- {folder}" for folder in self.roots[1:])
        workspace = f"Besides the working directory, the user's workspace holds:{folders}" if folders else None
        append = paragraphs(self.system_prompt.append, workspace)
        return SystemPrompt(self.system_prompt.replace, append or None)


def tools_for(settings: Settings) -> list[Definition]:
    """Only those that rpi would have had. It applies its other flags to a plugin's tools by itself."""
    if settings.has_flag("--no-builtin-tools"):
        return []
    wanted = None if settings.has_flag("--tools") else settings.default_tools
    tools = [
        tool for tool in (*FILE_TOOLS, bash_definition(settings.config.env)) if wanted is None or tool.name in wanted
    ]
    excluded = values_of(settings.config.rpi_args, "--exclude-tools")
    if any(tool.name == "bash" for tool in tools) and "bash" not in "".join(excluded[-1:]).replace(" ", "").split(","):
        tools += JOB_TOOLS
    return [*tools, WEB_FETCH_TOOL, AGENT_TOOL] if tools else []
