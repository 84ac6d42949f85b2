"""The editor, as one session sees it."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Raw

from bridge.acp.requests import Answer, FileContent, PermissionResult, QuestionResult
from bridge.acp.updates import CardFields, PermissionOption, Update
from bridge.editor.client import Client
from bridge.jsonrpc.messages import RpcError
from bridge.jsonrpc.peer import Peer
from bridge.mcp.servers import ElicitationResult

log = logging.getLogger(__name__)


class Editor:
    def __init__(self, peer: Peer, client: Client, session_id: str) -> None:
        self._peer = peer
        self._session = {"sessionId": session_id}
        self.client = client

    def show(self, updates: Iterable[Update]) -> None:
        for update in updates:
            self.notify("session/update", {"update": update})

    def notify(self, method: str, params: dict[str, Any]) -> None:
        self._peer.notify(method, self._session | params)

    def elicitation_completed(self, elicitation_id: str) -> None:
        self._peer.notify("elicitation/complete", {"elicitationId": elicitation_id})

    async def caught_up(self) -> None:
        await self._peer.drained()

    async def ask_permission(
        self, card: CardFields, options: Sequence[PermissionOption], dialog_id: str | None = None
    ) -> PermissionOption | None:
        """The option that the user chose. Anything else, an error included, is no choice."""
        params: dict[str, Any] = {"toolCall": card, "options": options}
        if dialog_id:
            params["_meta"] = {"pi-rust/dialog": {"requestId": dialog_id}}
        try:
            reply = await self._peer.request("session/request_permission", self._session | params, PermissionResult)
        except RpcError as error:
            log.warning("the editor did not answer a permission request: %s", error)
            return None
        chosen = reply.outcome.option_id if reply.outcome.outcome == "selected" else None
        return next((option for option in options if option.option_id == chosen), None)

    async def elicit(self, params: dict[str, Any]) -> ElicitationResult:
        try:
            return await self._peer.request("elicitation/create", self._session | params, ElicitationResult)
        except RpcError as error:
            log.warning("the editor did not answer a question: %s", error)
            return ElicitationResult("cancel")

    async def ask_rpi_question(self, params: dict[str, Any]) -> Answer | None:
        try:
            reply = await self._peer.request("_rpi/request_question", self._session | params, QuestionResult)
        except RpcError as error:
            log.warning("the editor did not answer a question: %s", error)
            return None
        return None if reply.cancelled else reply.answer

    async def read_file(self, path: str) -> str:
        return (await self._peer.request("fs/read_text_file", self._session | {"path": path}, FileContent)).content

    async def write_file(self, path: str, content: str) -> None:
        await self._peer.request("fs/write_text_file", self._session | {"path": path, "content": content}, Raw)
