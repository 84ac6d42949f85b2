"""The editor, reached over ACP v1. What a client cannot show falls back to text here, and nowhere else."""

import logging
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from msgspec import Raw

from bridge.acp import requests
from bridge.acp import updates as acp
from bridge.conversation.items import Aside, Chunk, Compaction, Cursor, Item, Plan, Printed, Proposal
from bridge.conversation.tool_call import ToolCall
from bridge.editor import bare_questions
from bridge.editor.client import Client
from bridge.editor.config_options import config_options
from bridge.editor.headings import Headings, with_answer
from bridge.editor.protocol import Answer, Choice, CommandInfo, EditorFiles, EditorRefused, Elicited, Options, Topic
from bridge.editor.tool_call_view import ToolCallView, view_for, words
from bridge.errors import NOT_FOUND, BridgeError
from bridge.jsonrpc.messages import RpcError
from bridge.jsonrpc.peer import Peer
from bridge.markdown import one_line, prose
from bridge.prompt.blocks import Mention
from bridge.rpi.tool_names import PROPOSE_PLAN
from bridge.workspace.paths import Workspace

T = TypeVar("T")
log = logging.getLogger(__name__)

_CHUNKS = {"user": acp.UserChunk, "model": acp.MessageChunk, "thought": acp.ThoughtChunk}
_COMPACTION = {"in_progress": "Compacting the conversation…", "completed": "The conversation was compacted."}


def _new_id() -> str:
    return f"bridge-{uuid.uuid4()}"


class _Files:
    def __init__(self, peer: Peer, session: dict[str, str]) -> None:
        self._peer = peer
        self._session = session

    async def read(self, path: str) -> str | None:
        reply = await self._request("fs/read_text_file", {"path": path}, requests.FileContent)
        return reply.content if reply else None

    async def write(self, path: str, text: str) -> bool:
        return await self._request("fs/write_text_file", {"path": path, "content": text}, Raw) is not None

    async def _request(self, method: str, params: dict[str, str], shape: type[T]) -> T | None:
        try:
            return await self._peer.request(method, self._session | params, shape)
        except RpcError as error:
            if error.code == NOT_FOUND:
                return None
            raise EditorRefused(str(error)) from None


class AcpEditor:
    """An `Editor`. Owns what the client has been told of each tool call, and the notices that wait for a turn."""

    def __init__(
        self,
        peer: Peer,
        client: Client,
        session_id: str,
        workspace: Workspace,
        tool_titles: Mapping[str, str],
        in_turn: Callable[[], bool],
    ) -> None:
        self._peer = peer
        self._session = {"sessionId": session_id}
        self._headings = Headings(workspace, tool_titles, client)
        self._in_turn = in_turn
        self._views: WeakKeyDictionary[ToolCall, ToolCallView] = WeakKeyDictionary()
        self._waiting_notices: dict[tuple[str, str], None] = {}
        self._noticed: set[str] = set()
        self._open_questions = 0
        self._waiting_cards: dict[ToolCall, None] = {}
        self.client = client
        self.files: EditorFiles | None = _Files(peer, self._session) if client.files else None

    def show(self, items: Iterable[Item]) -> None:
        for item in items:
            self._update(*self._updates_for(item))

    def show_title(self, title: str) -> None:
        self._update(acp.SessionTitle(title))

    def show_usage(self, used: int, size: int, cost: float) -> None:
        self._update(acp.UsageUpdate(used, size, acp.SessionCost(round(cost, 6), "USD") if cost else None))

    def show_options(self, options: Options) -> None:
        self._update(acp.ConfigOptions(config_options(options)))

    def show_mode(self, mode: str) -> None:
        self._update(acp.CurrentMode(mode))

    def show_commands(self, commands: Sequence[CommandInfo]) -> None:
        listed = [
            acp.AvailableCommand(
                each.name, one_line(each.description, 200), acp.CommandInput(each.hint) if each.hint else None
            )
            for each in commands
        ]
        self._update(acp.AvailableCommands(listed))

    async def caught_up(self) -> None:
        await self._peer.drained()

    def say(self, markdown: str) -> None:
        self.show([Chunk("model", _new_id(), markdown)])

    def remark(self, text: str) -> None:
        self.show([Aside(_new_id(), text)])

    def show_failure(self, error: BridgeError) -> bool:
        client = self.client
        if not client.habits.misreports_failed_prompts:
            return False
        self.say(f"\n\n> **Error:** {prose(str(error))}\n\n")
        # Only the error itself makes an editor offer its login.
        return not (error.kind == "auth_error" and (client.terminal_login or client.older_terminal_login))

    def notice(self, text: str, detail: str = "") -> None:
        if not self._in_turn():
            self._waiting_notices[text, detail] = None
        elif self.client.notices:
            self._update(acp.Notice("warning", one_line(text, 600), one_line(detail, 600) or None))
        else:
            self.remark(f"{text} {one_line(detail, 600)}")

    def notice_once(self, text: str) -> None:
        if text not in self._noticed:
            self._noticed.add(text)
            self.notice(text)

    def begin_turn(self) -> None:
        waiting, self._waiting_notices = self._waiting_notices, {}
        for text, detail in waiting:
            self.notice(text, detail)

    def report_turn_end(self, stop_reason: str | None, failure: tuple[str, str] | None) -> None:
        ending = {"error": {"name": failure[0], "message": failure[1]}} if failure else {"stopReason": stop_reason}
        self._notify("_session/loaded_turn/ended", dict(ending))

    async def ask(
        self, subject: ToolCall | Topic, choices: Sequence[Choice], *, why: str = "", dialog_id: str | None = None
    ) -> Choice | None:
        if isinstance(subject, Topic):
            return await self._ask_about_topic(subject, choices, dialog_id)
        subject.was_asked_about = True
        view = self._view(subject)
        self._update(*view.update(subject))
        chosen = await self._put(view.question(subject, why), choices, dialog_id)
        if chosen and subject.name in ("ask_user", PROPOSE_PLAN):
            view.answered(why, chosen.name)
        return chosen

    async def elicit(self, request: dict[str, Any]) -> Elicited:
        reply = await self._question("elicitation/create", request, requests.ElicitationResult)
        return Elicited(reply.action, reply.content) if reply else Elicited("cancel")

    def elicitation_completed(self, elicitation_id: str) -> None:
        self._peer.notify("elicitation/complete", {"elicitationId": elicitation_id})

    async def ask_rpi_question(self, dialog_id: str, ui: dict[str, Any], call: ToolCall | None) -> Answer | None:
        params = {"requestId": dialog_id, "toolCallId": call.id if call else None, "ui": ui}
        reply = await self._question("_rpi/request_question", params, requests.QuestionResult)
        return (
            Answer(reply.answer.values, reply.answer.text) if reply and reply.answer and not reply.cancelled else None
        )

    def dialog_closed(self, dialog_id: str) -> None:
        if self.client.rpi_questions:
            self._notify("_rpi/dialog_closed", {"requestId": dialog_id})

    def _updates_for(self, item: Item) -> Sequence[acp.Update]:
        match item:
            case Chunk(content=str(text)):
                return [_CHUNKS[item.speaker](acp.TextContent(text), item.message_id)]
            case Chunk(content=Mention() as file):
                return [acp.UserChunk(acp.EmbeddedResource(acp.ResourceText(file.uri, file.text)), item.message_id)]
            case Chunk(content=picture) if not isinstance(picture, str | Mention):
                return [acp.UserChunk(acp.Image(picture.data, picture.mime_type), item.message_id)]
            case Printed() if self._has_card(item.call):
                return self._view(item.call).printed(item.call, item.text)
            case ToolCall() if self._has_card(item):
                return self._view(item).update(item)
            case Aside():
                quoted = prose(item.text).replace("\n", "\n> ")
                return [acp.MessageChunk(acp.TextContent(f"\n\n> **Note:** {quoted}\n\n"), item.message_id)]
            case Plan():
                entries = [acp.PlanEntry(prose(text), status, "medium") for text, status in item.steps]
                return [
                    acp.PlanUpdate(acp.ItemsPlan("steps", entries)) if self.client.plans else acp.WholePlan(entries)
                ]
            case Proposal():
                chunk = acp.MessageChunk(acp.TextContent(f"\n\n{item.markdown}\n\n"), item.id)
                panel = acp.PlanUpdate(acp.MarkdownPlan("proposal", item.markdown))
                return [chunk, panel] if self.client.plans else [chunk]
            case Compaction() if self.client.compaction:
                return [acp.CompactionUpdate(item.id, item.status, item.error)]
            case Compaction() if item.status in _COMPACTION:
                return self._updates_for(Aside(f"{item.id}-{item.status}", _COMPACTION[item.status]))
            case Cursor() if self.client.cursors:
                return [acp.CursorUpdate(item.message_id, {"fork": {}}, acp.Anchor(item.message_id, "before"))]
        return []

    def _has_card(self, call: ToolCall) -> bool:
        """A sub-agent's new card waits while a question is open, or it would push the buttons out of sight."""
        if not call.parent or call in self._views:
            return True
        if call.stands_out and self._open_questions:
            self._waiting_cards[call] = None
        return call.stands_out and not self._open_questions

    def _view(self, call: ToolCall) -> ToolCallView:
        if call not in self._views:
            self._views[call] = view_for(call, self._headings, self.client)
        return self._views[call]

    async def _ask_about_topic(self, topic: Topic, choices: Sequence[Choice], dialog_id: str | None) -> Choice | None:
        """ACP asks only about tool calls, so the topic is shown as one."""
        call_id, chosen = _new_id(), None
        content: list[acp.ToolCallContent] = [words(topic.body)]
        self._update(acp.NewToolCall(call_id, topic.title, kind="other", status="pending", content=content))
        try:
            fields = acp.ToolCallFields(call_id, topic.title, kind="other", content=content)
            chosen = await self._put(fields, choices, dialog_id)
        finally:
            answer = words(f"**Your answer:** {prose(chosen.name)}" if chosen else "It was not answered.")
            status: acp.Status = "completed" if chosen and chosen.allows else "failed"
            title = with_answer(topic.title, chosen.name if chosen else "")
            self._update(acp.ToolCallUpdate(call_id, title, status=status, content=[*content, answer]))
        return chosen

    async def _put(self, fields: acp.ToolCallFields, choices: Sequence[Choice], dialog_id: str | None) -> Choice | None:
        if not self.client.habits.draws_bare_questions:
            return await self._request_permission(fields, choices, dialog_id)
        blocks = (each.content for each in fields.content or () if isinstance(each, acp.Content))
        body = [block.text for block in blocks if isinstance(block, acp.TextContent)]
        for page in bare_questions.pages(choices):
            if text := "\n\n".join(filter(None, (*body, bare_questions.legend(page)))):
                self.say(f"\n\n{text}\n\n")
            if (chosen := await self._request_permission(fields, page, dialog_id)) != bare_questions.MORE:
                return chosen
            body = []
        return None

    async def _request_permission(
        self, fields: acp.ToolCallFields, choices: Sequence[Choice], dialog_id: str | None
    ) -> Choice | None:
        options = [acp.PermissionOption(choice.id, choice.name, choice.kind) for choice in choices]
        params: dict[str, Any] = {"toolCall": fields, "options": options}
        if dialog_id:
            params["_meta"] = {"pi-rust/dialog": {"requestId": dialog_id}}
        self._open_questions += 1
        try:
            reply = await self._question("session/request_permission", params, requests.PermissionResult)
        finally:
            self._open_questions -= 1
            waiting, self._waiting_cards = self._waiting_cards, {}
            self.show(waiting)
        chosen = reply.outcome.option_id if reply and reply.outcome.outcome == "selected" else None
        return next((choice for choice in choices if choice.id == chosen), None)

    async def _question(self, method: str, params: dict[str, Any], shape: type[T]) -> T | None:
        try:
            return await self._peer.request(method, self._session | params, shape)
        except RpcError as error:
            log.warning("the editor did not answer %s: %s", method, error)
            return None

    def _update(self, *updates: acp.Update) -> None:
        for update in updates:
            self._notify("session/update", {"update": update})

    def _notify(self, method: str, params: dict[str, Any]) -> None:
        self._peer.notify(method, self._session | params)
