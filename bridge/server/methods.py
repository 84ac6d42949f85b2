"""The method table."""

import os
from collections.abc import Awaitable, Callable
from typing import Any

from bridge.acp import requests
from bridge.config import Config
from bridge.editor.client import Client
from bridge.editor.config_options import config_options
from bridge.server import login, saved_sessions
from bridge.server.open_sessions import Sessions
from bridge.server.params import absolute, read_blocks, read_setup

MethodResult = dict[str, Any] | None


class Methods:
    def __init__(self, config: Config, client: Client, sessions: Sessions) -> None:
        self._config = config
        self._sessions = sessions
        self.client = client
        self.table: dict[str, tuple[type, Callable[[Any], Awaitable[MethodResult]]]] = {
            "authenticate": (requests.Authenticate, self.authenticate),
            "auth/status": (requests.NoParams, lambda _: login.auth_status(config)),
            "logout": (requests.NoParams, self.logout),
            "session/new": (requests.NewSession, lambda params: sessions.new(read_setup(params))),
            "session/load": (requests.OpenSession, lambda params: self.reopen(params, show_history=True)),
            "session/resume": (requests.OpenSession, lambda params: self.reopen(params, show_history=False)),
            "session/fork": (requests.ForkSession, self.fork),
            "session/list": (requests.ListSessions, self.list),
            "session/close": (requests.InSession, lambda params: sessions.close(params.session_id)),
            "session/delete": (requests.InSession, lambda params: sessions.delete(params.session_id)),
            "session/set_title": (requests.SetTitle, self.set_title),
            "session/prompt": (requests.PromptRequest, self.prompt),
            "session/cancel": (requests.InSession, self.cancel),
            "session/set_mode": (requests.SetMode, self.set_mode),
            "session/set_config_option": (requests.SetOption, self.set_option),
            "_session/steering": (requests.PromptRequest, self.steer),
            "_session/rewind": (requests.Rewind, self.rewind),
            "_session/loaded_turn/query": (requests.InSession, self.turn_status),
        }

    async def authenticate(self, params: requests.Authenticate) -> None:
        await login.authenticate(self._config, params.method_id)
        self._read_credentials_again()

    async def logout(self, params: requests.NoParams) -> None:
        try:
            await login.log_out(self._config, {each.supervisor.latest.model.provider for each in self._sessions.all()})
        finally:
            self._read_credentials_again()

    def _read_credentials_again(self) -> None:
        for session in self._sessions.all():
            session.supervisor.retire()

    async def reopen(self, params: requests.OpenSession, *, show_history: bool) -> MethodResult:
        return await self._sessions.reopen(params.session_id, read_setup(params), show_history=show_history)

    async def fork(self, params: requests.ForkSession) -> MethodResult:
        return await self._sessions.fork(params.session_id, read_setup(params), params.cursor_id)

    async def list(self, params: requests.ListSessions) -> MethodResult:
        cwd = absolute(params.cwd, "cwd") if params.cwd else None
        # Such a client does not say which project its window shows, but it starts us in that folder.
        window = os.getcwd() if self.client.habits.mixes_projects and not cwd else None
        return await saved_sessions.list_page(self._config, cwd, params.cursor or None, window)

    async def set_title(self, params: requests.SetTitle) -> MethodResult:
        return {"title": await self._sessions.set_title(params.session_id, params.title)}

    async def prompt(self, params: requests.PromptRequest) -> MethodResult:
        stop_reason = await self._sessions.serve(
            params.session_id, lambda session: session.prompt(read_blocks(params.prompt))
        )
        return {"stopReason": stop_reason}

    async def cancel(self, params: requests.InSession) -> None:
        self._sessions.cancel(params.session_id)

    async def set_mode(self, params: requests.SetMode) -> None:
        await self._sessions.serve(params.session_id, lambda session: session.set_mode(params.mode_id))

    async def set_option(self, params: requests.SetOption) -> MethodResult:
        options = await self._sessions.serve(
            params.session_id, lambda session: session.set_option(params.config_id, params.value)
        )
        return {"configOptions": config_options(options)}

    async def steer(self, params: requests.PromptRequest) -> MethodResult:
        if await self._sessions.serve(params.session_id, lambda session: session.steer(read_blocks(params.prompt))):
            return {"outcome": "injected"}
        return {"outcome": "promptRequired", "reason": "noRunningTurn"}

    async def rewind(self, params: requests.Rewind) -> MethodResult:
        reason = await self._sessions.serve(params.session_id, lambda session: session.rewind(params.cursor_id))
        return {"rewound": False, "reason": reason} if reason else {"rewound": True}

    async def turn_status(self, params: requests.InSession) -> MethodResult:
        return {"status": await self._sessions.serve(params.session_id, lambda session: session.turn_status())}
