"""What the editor sends us, with only the fields that we read."""

from typing import Any

from msgspec import Struct, field


class _Params(Struct, rename="camel", kw_only=True): ...


class Resource(_Params):
    uri: str = ""
    text: str | None = None
    blob: str | None = None
    mime_type: str | None = None


class Block(_Params):
    """One struct for every kind of prompt content, so that a kind we do not know is still named to the user."""

    type: str
    text: str | None = None
    data: str | None = None
    mime_type: str | None = None
    uri: str | None = None
    name: str | None = None
    resource: Resource | None = None


class NoParams(_Params): ...


class Authenticate(_Params):
    method_id: str


class CancelRequest(_Params):
    request_id: int | str | None


class InSession(_Params):
    session_id: str


class NewSession(_Params):
    cwd: str
    mcp_servers: Any = None  # `read_servers` reads it, so that one bad entry costs only itself.
    additional_directories: list[str] | None = None
    system_prompt: Any = None
    meta: dict[str, Any] | None = field(default=None, name="_meta")


class OpenSession(NewSession, kw_only=True):
    session_id: str


class ListSessions(_Params):
    cwd: str | None = None
    cursor: str | None = None


class Prompt(InSession):
    prompt: list[Block]


class SetTitle(InSession):
    title: str


class SetMode(InSession):
    mode_id: str


class SetOption(InSession):
    config_id: str
    value: Any


class Outcome(_Params):
    outcome: str
    option_id: str | None = None


class PermissionResult(_Params):
    outcome: Outcome


class FileContent(_Params):
    content: str


class Answer(_Params):
    values: list[str] = []
    text: str | None = None


class QuestionResult(_Params):
    answer: Answer | None = None
    cancelled: bool = False
