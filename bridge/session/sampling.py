"""An MCP server's request for a model reply: the user approves, and an rpi with no tools and no history answers."""

import tempfile
from pathlib import Path

from bridge.approvals.labels import options_for
from bridge.approvals.policy import Action, Bounds, Scope, decide
from bridge.markdown import fenced, literal, one_line, visible
from bridge.mcp.host import Sample, SampleRequest
from bridge.prompt.blocks import Draft
from bridge.prompt.packing import pack
from bridge.rpi import events, failures
from bridge.rpi.command_line import Start, launch
from bridge.rpi.content import Part
from bridge.rpi.history import latest_messages
from bridge.rpi.process import COMMAND_DEADLINE_S, Rpi
from bridge.session import pictures
from bridge.session.agent import Agent, gate_args
from bridge.session.context import Context
from bridge.session.remembering import remember
from bridge.session.trust import project_and_trust


async def sample(context: Context, agent: Agent, request: SampleRequest) -> Sample | None:
    parts: list[Part] = []
    for role, content in request.messages:  # rpi takes one prompt, so a dialogue is written out.
        parts += [f"[{role}]"] * (len(request.messages) > 1) + [content]
    if not await _approved(context, agent, request, parts):
        return None
    draft, model = Draft(parts), agent.model
    await pictures.fit(draft, agent)
    packed = pack(draft, agent.rpi.ready, context.spill)
    args = [f"--provider={model.provider}", f"--model={model.id}", *gate_args(context.config)]
    start = Start.bare(request.system_prompt or "Answer the request.", trusted=project_and_trust(context)[1])
    with tempfile.TemporaryDirectory(dir=context.folder, prefix=".") as scratch:
        async with (
            start.arguments(Path(scratch)) as more,
            launch(context.config, Path(context.setup.cwd), args + more) as rpi,
        ):
            if packed.ahead:
                await rpi.do("queue_message", message=packed.ahead, deliverAs="nextTurn")
            await _run(rpi, packed.fields)
            reply = (await latest_messages(rpi, 1))[-1]
    context.save_if_possible(cost=context.record.cost + (reply.usage.cost.total if reply.usage else 0))
    return Sample(reply.text, model.key, "maxTokens" if reply.stop_reason == "length" else "endTurn")


async def _approved(context: Context, agent: Agent, request: SampleRequest, parts: list[Part]) -> bool:
    subject = f"model requests from {one_line(request.server, 40)}"
    verdict = decide(Action("other", subject), context.mode, Bounds(()), context.rules.all())
    if verdict != "ask":
        return verdict == "allow"
    text = "\n".join(part if isinstance(part, str) else "[a picture]" for part in (request.system_prompt, *parts))
    title = f"Let the MCP server {literal(one_line(request.server))} use {literal(agent.model.key)}"
    chosen = await context.voice.ask(title, fenced(visible(text.strip())), options_for(Scope("tool"), subject))
    if chosen:
        remember(context, Scope("tool", subject), chosen)
    return chosen is not None and chosen.allows


async def _run(rpi: Rpi, fields: dict[str, object]) -> None:
    with rpi.listen() as backlog:
        await rpi.do("prompt", deadline=COMMAND_DEADLINE_S, **fields)
        while True:
            for event in await backlog.take():
                match event:
                    case events.Settled(outcome="completed"):
                        return
                    case events.Settled():
                        raise failures.from_turn(event.error)
                    case events.Gone():
                        raise event.error
                    case events.Dialog():
                        rpi.decline(event)
