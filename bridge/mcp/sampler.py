"""Answering a `SampleRequest`: the user approves, and an rpi with no tools and no history writes the reply."""

from collections.abc import Callable
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from bridge.config import Config
from bridge.editor.protocol import Topic
from bridge.markdown import literal, one_line, prose, unmistakable
from bridge.mcp.sampling import Sample, SampleRequest, estimate_tokens
from bridge.permissions.actions import UseTool
from bridge.permissions.permissions import Permissions
from bridge.permissions.trust import Trust
from bridge.prompt import pictures
from bridge.prompt.blocks import Draft
from bridge.prompt.packing import Packed, pack
from bridge.rpi import events, failures
from bridge.rpi.client import RpiClient, launch
from bridge.rpi.command_line import Start
from bridge.rpi.content import Part
from bridge.rpi.plugin_library import install_plugin
from bridge.rpi.run import Run
from bridge.store.folder import SessionFolder


class Sampler:
    """Starts one rpi for each request, so that a server sees nothing of the session's conversation."""

    def __init__(
        self,
        config: Config,
        permissions: Permissions,
        trust: Trust,
        folder: SessionFolder,
        add_cost: Callable[[float], None],
    ) -> None:
        self._config = config
        self._permissions = permissions
        self._trust = trust
        self._folder = folder
        self._add_cost = add_cost

    async def sample(self, request: SampleRequest, session_rpi: RpiClient) -> Sample | None:
        """None if the user does not allow it."""
        model, parts = session_rpi.model, _as_one_prompt(request)
        text = "\n".join(part if isinstance(part, str) else "[a picture]" for part in (request.system_prompt, *parts))
        title = f"Let the MCP server {literal(one_line(request.server))} use {literal(model.key)}"
        action = UseTool(f"model requests from {one_line(request.server, 40)}")
        if not (await self._permissions.check(action, Topic(title, prose(unmistakable(text))))).allowed:
            return None
        draft = Draft(parts)
        await pictures.fit(draft, session_rpi.ready.prompt_content, session_rpi.why_no_pictures)
        packed = await run_sync(pack, draft, session_rpi.ready, self._folder.spill)
        args = [f"--provider={model.provider}", f"--model={model.id}"]
        args += await run_sync(install_plugin, self._config.session_dir)
        start = Start.bare(request.system_prompt or "Answer the request.", trusted=self._trust.is_given)
        cwd = Path(self._trust.project.settings.cwd)
        async with (
            anyio.TemporaryDirectory(dir=str(self._folder.path), prefix=".") as scratch,
            start.arguments(Path(scratch)) as bare,
            launch(self._config, cwd, args + bare) as rpi,
        ):
            was_cut = await _Reply(rpi, request.max_tokens).run(packed)
            reply = (await rpi.latest_messages(1))[-1]
        self._add_cost(reply.usage.cost.total if reply.usage else 0)
        return Sample(reply.text, model.key, "maxTokens" if was_cut or reply.stop_reason == "length" else "endTurn")


def _as_one_prompt(request: SampleRequest) -> list[Part]:
    """rpi takes one prompt, so a dialogue is written out."""
    if len(request.messages) == 1:
        return [request.messages[0][1]]
    return [part for role, content in request.messages for part in (f"[{role}]", content)]


class _Reply:
    """The `Listener` of such a run. It declines every request, and stops the model at the server's limit."""

    def __init__(self, rpi: RpiClient, max_tokens: int) -> None:
        self._rpi = rpi
        self._tokens_left = float(max_tokens)
        self._within_limit = anyio.CancelScope()

    async def run(self, packed: Packed) -> bool:
        """Whether the reply was cut short."""
        with self._within_limit:
            settled = await Run(self._rpi, self).prompt(packed.fields, packed.ahead)
            if settled.outcome != "completed":
                raise failures.from_turn(settled.error)
        return self._within_limit.cancelled_caught

    async def take(self, batch: list[events.Event]) -> None:
        for event in batch:
            if isinstance(event, events.Request):
                self._rpi.process.decline(event)
            elif isinstance(event, events.Delta) and event.event_type == "text_delta":
                self._tokens_left -= estimate_tokens(event.delta or "")
        if self._tokens_left < 0:
            self._within_limit.cancel()

    def accepted(self) -> None: ...

    async def caught_up(self) -> None: ...

    def decline_all(self) -> None: ...
