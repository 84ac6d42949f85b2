"""What the editor sends us, with only the fields that we read.

A field that is `Any` is read leniently by `server/params.py`, so that a wrong type in it costs only itself.
"""

from typing import Any

from msgspec import Struct, field


class _Params(Struct, rename="camel", kw_only=True): ...


class NoParams(_Params): ...


class Authenticate(_Params):
    method_id: str


class CancelRequest(_Params):
    request_id: int | str | None


class InSession(_Params):
    session_id: str


class NewSession(_Params):
    cwd: str
    mcp_servers: Any = None
    additional_directories: Any = None
    system_prompt: Any = None
    meta: Any = field(default=None, name="_meta")


class OpenSession(NewSession, kw_only=True):
    session_id: str


class ForkSession(OpenSession):
    cursor_id: str | None = None


class Rewind(InSession):
    cursor_id: str


class ListSessions(_Params):
    cwd: str | None = None
    cursor: str | None = None


class PromptRequest(InSession):
    prompt: Any


class SetTitle(InSession):
    title: str


class SetMode(InSession):
    mode_id: str


class SetOption(InSession):
    config_id: str
    value: Any


class PermissionOutcome(_Params):
    outcome: str
    option_id: str | None = None


class PermissionResult(_Params):
    outcome: PermissionOutcome


class FileContent(_Params):
    content: str


class QuestionAnswer(_Params):
    values: list[str] = []
    text: str | None = None


class ElicitationResult(_Params):
    action: str
    content: dict[str, Any] | None = None


class QuestionResult(_Params):
    answer: QuestionAnswer | None = None
    cancelled: bool = False
