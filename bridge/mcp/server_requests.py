"""What a server may ask of us: roots, questions for the user, and replies from the model."""

from typing import Any
from uuid import uuid4

import mcp_types as types

from bridge.mcp.content import parts_of
from bridge.mcp.host import McpHost
from bridge.mcp.sampling import SampleRequest, cut_reply
from bridge.rpi.failures import as_bridge_error

_REFUSED = -1  # MCP's code for a request that the user rejected.


class ServerRequests:
    """The SDK's callbacks for one server. Owns the ids of the pages that the user has been asked to visit."""

    def __init__(self, server: str, host: McpHost) -> None:
        self._server = server
        self._host = host
        self._urls: dict[str, str] = {}  # The server's id to ours. Two servers may use the same, and ACP forbids that.

    @property
    def elicitation(self) -> types.ElicitationCapability | None:
        modes = self._host.elicitation_modes
        form = types.FormElicitationCapability() if "form" in modes else None
        url = types.UrlElicitationCapability() if "url" in modes else None
        return types.ElicitationCapability(form=form, url=url) if modes else None

    async def roots(self, context: Any) -> types.ListRootsResult:
        roots = [{"uri": root.as_uri(), "name": root.name} for root in self._host.roots]
        return types.ListRootsResult.model_validate({"roots": roots})

    async def elicit(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        request: dict[str, Any] = {"message": f"The MCP server {self._server} asks: {params.message}"}
        if isinstance(params, types.ElicitRequestURLParams):
            ours = self._urls[getattr(params, "elicitation_id", None) or ""] = str(uuid4())
            request |= {"mode": "url", "url": params.url, "elicitationId": ours}
        else:
            request |= {"mode": "form", "requestedSchema": _form(params.requested_schema)}
        if request["mode"] not in self._host.elicitation_modes:
            self._host.report(f"The MCP server {self._server} asked something that this editor cannot show.")
            return types.ElicitResult(action="decline")
        reply = await self._host.elicit(request)
        if reply.action == "accept":
            return types.ElicitResult(action="accept", content=reply.content)
        return types.ElicitResult(action="decline" if reply.action == "decline" else "cancel")

    async def visit_first(self, error_data: object) -> bool:
        """A server of the 2025 revision may answer a call with pages that the user must visit."""
        try:
            pages = types.ElicitationRequiredErrorData.model_validate(error_data).elicitations
        except ValueError:
            return False
        return all([(await self.elicit(None, page)).action == "accept" for page in pages])

    def url_done(self, elicitation_id: str) -> None:
        if ours := self._urls.pop(elicitation_id, None):
            self._host.elicitation_completed(ours)

    async def sample(self, context: Any, params: types.CreateMessageRequestParams) -> Any:
        messages = [(message.role, part) for message in params.messages for part in parts_of(message.content_as_list)]
        request = SampleRequest(self._server, params.system_prompt or "", messages, max(params.max_tokens, 1))
        try:
            reply = await self._host.sample(request)
        except Exception as error:
            return types.ErrorData(
                code=types.INTERNAL_ERROR, message=f"The model failed ({as_bridge_error(error).kind})."
            )
        if reply is None:
            return types.ErrorData(code=_REFUSED, message="The user did not allow this request.")
        text, reason = cut_reply(reply.text, reply.stop_reason, request.max_tokens, params.stop_sequences or ())
        content = types.TextContent(text=text)
        return types.CreateMessageResult(role="assistant", content=content, model=reply.model, stop_reason=reason)


def _form(schema: dict[str, Any]) -> dict[str, Any]:
    """ACP has the same forms as MCP, except that it lacks `enumNames`, MCP's older way to label choices."""
    fields = {}
    for name, field in schema.get("properties", {}).items():
        fields[name] = field = dict(field)
        if labels := field.pop("enumNames", None):
            pairs = zip(field.pop("enum", ()), labels, strict=False)
            field["oneOf"] = [{"const": value, "title": label} for value, label in pairs]
    kept = {key: schema[key] for key in ("title", "description", "required") if key in schema}
    return {"type": "object", "properties": fields} | kept
