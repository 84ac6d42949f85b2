"""One MCP server: connecting, calling it, and connecting again after it is lost."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import anyio.to_thread
import httpx2
import mcp_types as types
from mcp import Client, ConnectionClosedError, MCPError
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from pydantic import ValidationError

from bridge import __version__
from bridge.host.tasks import Signal, background, first_cause
from bridge.mcp.catalog import Catalog, is_modern
from bridge.mcp.host import McpHost
from bridge.mcp.remote.delivery import Delivery, tracking
from bridge.mcp.remote.endpoint import Endpoint
from bridge.mcp.remote.oauth import Login
from bridge.mcp.remote.transport import describe_network_error, over_http
from bridge.mcp.repairs.messages import UNREADABLE
from bridge.mcp.repairs.middleware import Repairs
from bridge.mcp.repairs.replies import Replies
from bridge.mcp.secrets import Secrets
from bridge.mcp.server_requests import ServerRequests
from bridge.mcp.servers import McpServer
from bridge.mcp.stdio import over_stdio

T = TypeVar("T")
log = logging.getLogger(__name__)

_START_DEADLINE_S = 120  # A first `npx` has a download to do.
_DRAIN_S = 5  # How long the calls under way may take to end, once their connection is given up.
_MAX_PROBLEM_CHARS = 2000
_LOST_SESSION_CODES = (-32001, types.INVALID_REQUEST)  # Servers on the TypeScript SDK and the Python SDK give these.
_NOT_RUN = "The call did not run."
_MAY_HAVE_RUN = "The call may have run, so check what it did before you repeat it."


class RequestFailed(Exception):
    """The message is for the model or the user. It holds no secret, and is true about whether the call ran."""


class Connection:
    """Owns one server's client and the calls on it. It is starting, connected, or down with a `problem`."""

    def __init__(self, server: McpServer, host: McpHost) -> None:
        self.name = server.name
        self.catalog = Catalog(server.name, host)
        self.starting = True
        self.problem = ""
        self.needs_login = False
        self._server = server
        self._host = host
        self._requests = ServerRequests(server.name, host)
        self._secrets = Secrets(server, host.environment)
        self._repairs = Repairs(self._report)
        self._endpoint: Endpoint | None = None
        self._client: Client | None = None
        self._timed_out = False
        self._roots_stale = False
        self._is_restarting = False  # `/mcp` says how a restart went, so no notice is needed.
        self._connected = anyio.CancelScope()
        self._calls: set[anyio.CancelScope] = set()
        self._changed = Signal()

    @property
    def login(self) -> Login | None:
        """For a remote server with no credentials in its settings, once it has started or failed."""
        return self._endpoint.login if self._endpoint else None

    async def run(self) -> None:
        """Connects, and connects again each time that a lost server is needed."""
        while True:
            await self._connect("auto")
            # Some older servers quit at the question of which revision they speak.
            if self.starting and not (self._timed_out or self.needs_login):
                await self._connect("legacy")
            if self.starting and not self._is_restarting:
                self._report(f"could not be started: {self.problem}")
            self._client, self.starting = None, False
            self._changed.fire()
            await self._changed.until(lambda: self.starting)

    async def started(self) -> None:
        await self._changed.until(lambda: not self.starting)

    async def restart(self) -> None:
        """For a change of credentials: a session, and what the server offers, belong to the old ones."""
        await self.started()
        self._retire("its login has changed")
        self.catalog.clear()
        self._is_restarting = True
        try:
            await self._start_if_down()
        finally:
            self._is_restarting = False

    async def follow_login(self) -> None:
        """Starts a server that needed a login, if the user has logged in from another session."""
        if self.needs_login and not self._client and self.login and await self.login.has_new_token():
            await self._start_if_down()

    def roots_changed(self) -> None:
        self._roots_stale = True
        self._changed.fire()

    async def use(self, work: Callable[[Client], Awaitable[T]]) -> T:
        """A call is sent again only if the server is known not to have taken it, and only once."""
        delivery = Delivery()
        try:
            return await self._attempt(work, delivery)
        except RequestFailed:
            if not (delivery.server_gone and delivery.never_taken):
                raise
        return await self._attempt(work, Delivery())

    async def _start_if_down(self) -> None:
        await self._changed.until(lambda: not (self._client and self.problem))  # A retired client is about to close.
        if not self._client:
            self.starting = True
            self._changed.fire()
            await self.started()

    async def _attempt(self, work: Callable[[Client], Awaitable[T]], delivery: Delivery) -> T:
        await self._start_if_down()
        if not (client := self._client):
            raise RequestFailed(f"The MCP server {self.name} could not be started: {self.problem} {_NOT_RUN}")
        failure = None
        with anyio.CancelScope() as call, tracking(delivery):
            self._calls.add(call)
            try:
                result = await work(client)
            except Exception as error:
                failure = first_cause(error)
            else:
                self.needs_login = False  # The user may have logged in from another session.
                return result
            finally:
                self._calls.discard(call)
                self._changed.fire()
        if isinstance(failure, MCPError) and failure.code == types.URL_ELICITATION_REQUIRED:
            agreed = await self._requests.visit_first(failure.data)
            raise RequestFailed(
                "The user is finishing a step in their browser; try again."
                if agreed
                else f"The MCP server {self.name} needs the user to visit a page first, and that was not done."
            )
        raise RequestFailed(self._handle_failure(client, failure, delivery))

    def _handle_failure(self, client: Client, failure: BaseException | None, delivery: Delivery) -> str:
        """Gives the words for the model. `failure` is None for a call that was cut off because the server was lost."""
        outcome = _NOT_RUN if delivery.never_taken else _MAY_HAVE_RUN
        if failure is None:
            return f"The MCP server {self.name} stopped: {self.problem} {outcome}"
        problem = self.describe(failure)
        if isinstance(failure, AuthorizationRequiredError):
            self._note_challenge(failure)
            self._report(f"refused a call: {problem}")
        # A dropped stream may be a proxy's fault, so it does not end a session, which holds the server's state.
        # The 2026 revision has no sessions, so there nothing is lost by connecting again.
        is_lost = delivery.server_gone or (isinstance(failure, ConnectionClosedError) and is_modern(client))
        if (is_lost or (self._endpoint and _names_a_lost_session(failure))) and client is self._client:
            self._retire(problem)
        if isinstance(failure, MCPError) and failure.code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND):
            return f"The MCP server {self.name} rejected the call: {problem}"
        return f"The MCP server {self.name} failed: {problem} {outcome}"

    def describe(self, error: BaseException) -> str:
        """The error as the end of a sentence about this server, with no secret in it."""
        if isinstance(error, ConnectionClosedError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, AuthorizationRequiredError):
            wants = "more permissions" if error.reason == "insufficient_scope" else "a login"
            return f"it needs {wants}. The command /mcp login {self.name} gives the link."
        if isinstance(error, OAuthError) and self.login:
            return self._sentence(self.login.explain(error))
        if isinstance(error, httpx2.RequestError):
            return self._sentence(describe_network_error(error))
        if isinstance(error, ValidationError):  # Its own message is a dump of every field.
            fault = error.errors()[0]
            return self._sentence(f"{UNREADABLE} ({'.'.join(map(str, fault['loc'][-3:]))}: {fault['msg']})")
        return self._sentence(str(error) or type(error).__name__)

    def _sentence(self, problem: str) -> str:
        return self._secrets.redact(problem)[:_MAX_PROBLEM_CHARS].strip().removesuffix(".") + "."

    def _note_challenge(self, error: AuthorizationRequiredError) -> None:
        self.needs_login = True
        if self.login and error.challenge:
            self.login.challenge = error.challenge

    def _report(self, what: str) -> None:
        log.warning("mcp %s %s", self.name, what)
        self._host.report(f"The MCP server {self.name} {what}")

    def _retire(self, problem: str) -> None:
        """Takes no more calls. Those under way get a moment, in which the server may still refuse or answer them."""
        self.problem = self.problem or problem
        self._changed.fire()

    def _lose(self, problem: str) -> None:
        """The server can answer nothing more, so the calls under way end at once."""
        if not self.problem and not self.starting and not self._endpoint:  # Idle HTTP connections end all the time.
            self._report(f"stopped, and will be started again for its next call: {self._sentence(problem)}")
        self._retire(self._sentence(problem))
        self._cut_off()

    def _cut_off(self) -> None:
        for scope in (self._connected, *self._calls):
            scope.cancel()

    async def _connect(self, mode: str) -> None:
        """Returns when the server is lost."""
        self.problem, self.needs_login, self._timed_out = "", False, False
        with anyio.CancelScope() as self._connected:
            try:
                await self._serve(await self._new_client(mode))
            except Exception as error:
                cause = first_cause(error)
                if isinstance(cause, AuthorizationRequiredError):
                    self._note_challenge(cause)
                self._retire(self.describe(cause))
                self._cut_off()

    async def _new_client(self, mode: str) -> Client:
        server = self._server
        if server.problem:
            raise ValueError(server.problem)
        replies = Replies(server.name, lambda warning: self._report(self._sentence(warning)))
        if server.type == "stdio":
            transport = over_stdio(server, self._host, replies, self._secrets, self._lose)
        else:
            self._endpoint = self._endpoint or await anyio.to_thread.run_sync(Endpoint, server, self._host.token_folder)
            transport = over_http(self._endpoint, replies, self._secrets, self._lose)
        elicitation = self._requests.elicitation
        return Client(
            transport,
            mode=mode,
            client_info=types.Implementation(name="rpi-acp-bridge", version=__version__),
            list_roots_callback=self._requests.roots,
            sampling_callback=self._requests.sample,
            elicitation_callback=self._requests.elicit if elicitation else None,
            elicitation_capabilities=elicitation,
            log_level="info",
            message_handler=self._hear,
            middleware=[self._repairs],
            validate_tool_results=False,  # The call has happened, so the model is better off with what it gave.
            cache=None,
        )

    async def _serve(self, client: Client) -> None:
        async with background() as tasks:
            tasks.start_soon(self._limit_start)
            async with client, self.catalog.following(client), background() as while_connected:
                while_connected.start_soon(self._announce_roots, client)
                self._client, self.starting = client, False
                self._changed.fire()
                await self._changed.until(lambda: self.problem)
                with anyio.move_on_after(_DRAIN_S):
                    await self._changed.until(lambda: not self._calls)
                self._cut_off()

    async def _limit_start(self) -> None:
        with anyio.move_on_after(_START_DEADLINE_S):
            await self.started()
        if self.starting:
            self._timed_out = True
            self._lose(f"it did not answer within {_START_DEADLINE_S} s")

    async def _announce_roots(self, client: Client) -> None:
        while not is_modern(client):  # From the 2026 revision on, a server asks for the roots with each call.
            await self._changed.until(lambda: self._roots_stale)
            self._roots_stale = False
            await client.session.send_notification(types.RootsListChangedNotification())

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ElicitCompleteNotification):
            self._requests.url_done(message.params.elicitation_id)
        elif isinstance(message, types.LoggingMessageNotification):
            log.info("mcp %s: %s", self.name, self._secrets.redact(str(message.params.data)))
        else:
            self.catalog.hear(message)


def _names_a_lost_session(error: BaseException) -> bool:
    """Some servers say this with HTTP 200. That is reason to connect again, but no proof that the call did not run."""
    return isinstance(error, MCPError) and error.code in _LOST_SESSION_CODES and "session" in error.message.lower()
