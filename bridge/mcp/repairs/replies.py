"""Which request a server's reply is for. The SDK drops a reply whose id it does not know, and then waits for ever.

- A reply with a request's id ends that request, whether the id is written as 7, "7", 7.0 or "7.0".
- An error with no id could be for any request, so it ends all that wait.
- Servers written by hand answer notifications too. A reply that may be such an answer ends nothing.
- A reply with any other id ends nothing either: it may be a repeat, or stray output, beside a long call that is going
  well. The user is told, because the call may never end.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import mcp_types as types

from bridge.mcp.repairs.messages import UNREADABLE, read_messages

log = logging.getLogger(__name__)

Reply = types.JSONRPCResponse | types.JSONRPCError


@dataclass
class _Request:
    id: types.RequestId
    method: str
    notifications_before: int
    is_awaited: bool
    user_was_warned: bool = False


def _key(request_id: object) -> str:
    return str(request_id).removesuffix(".0")


class Replies:
    """Owns the requests of one connection that have had no reply."""

    def __init__(self, server: str, warn: Callable[[str], None]) -> None:
        self._server = server
        self._warn = warn
        self._open: dict[str, _Request] = {}
        self._notifications_sent = 0
        self._notifications_done = 0  # The server has answered these, or a request that came after them.

    def note_sent(self, sent: types.JSONRPCMessage) -> None:
        if isinstance(sent, types.JSONRPCRequest):
            if sent.method == "initialize":  # The SDK has given up on `server/discover`.
                for earlier in self._open:
                    self.give_up(earlier)
            is_awaited = sent.method != "subscriptions/listen"  # That one stays open for as long as the connection.
            self._open[_key(sent.id)] = _Request(sent.id, sent.method, self._notifications_sent, is_awaited)
        elif isinstance(sent, types.JSONRPCNotification):
            self._notifications_sent += 1
            if sent.method == "notifications/cancelled" and sent.params:
                self.give_up(sent.params["requestId"])

    def give_up(self, request_id: types.RequestId | None) -> None:
        """Nothing waits for this request any more. Its reply may still come, and is no cause for a warning."""
        if request := self._open.get(_key(request_id)):
            request.is_awaited = False

    def read(self, data: bytes, request_id: types.RequestId | None = None) -> list[types.JSONRPCMessage]:
        """The messages for the SDK. With HTTP, `request_id` names the request whose answer holds `data`."""
        messages: list[types.JSONRPCMessage] = []
        for message in read_messages(data):
            if not isinstance(message, Reply):
                messages.append(message)
                continue
            if isinstance(message, types.JSONRPCError) and message.error.message.startswith(UNREADABLE):
                log.warning("mcp %s: %s", self._server, UNREADABLE)
            for request in self._answered_by(message, message.id if request_id is None else request_id):
                del self._open[_key(request.id)]
                self._notifications_done = max(self._notifications_done, request.notifications_before)
                messages.append(message.model_copy(update={"id": request.id}))
        return messages

    def _answered_by(self, reply: Reply, request_id: types.RequestId | None) -> list[_Request]:
        if named := self._open.get(_key(request_id)):
            return [named]
        waiting = [request for request in self._open.values() if request.is_awaited]
        calls = [request for request in waiting if request.method == "tools/call"]
        # A call may be long or in any script, so it is far likelier than a notification to be what did not parse.
        is_for_a_call = calls and isinstance(reply, types.JSONRPCError) and reply.error.code == types.PARSE_ERROR
        if self._notifications_done < self._notifications_sent and not is_for_a_call:
            self._notifications_done += 1
            self._warn_once(calls, reply)
        elif request_id is None:
            return waiting
        else:
            self._warn_once(waiting, reply)
        return []

    def _warn_once(self, waiting: list[_Request], reply: Reply) -> None:
        if all(request.user_was_warned for request in waiting):
            return
        for request in waiting:
            request.user_was_warned = True
        which = "no id" if reply.id is None else f"the id {reply.id!r}"
        warning = (
            f"sent a reply with {which}, while its {waiting[-1].method} request has the id {waiting[-1].id}. "
            "That request still waits. If it does not end, stop the turn, and report this to the server's authors."
        )
        if isinstance(reply, types.JSONRPCError):
            warning += f" The reply says: {reply.error.message}"
        self._warn(warning)
