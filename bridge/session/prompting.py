"""From the editor's prompt to what rpi is sent."""

from bridge.acp.requests import Block
from bridge.acp.updates import SessionTitle, StopReason
from bridge.errors import BridgeError
from bridge.prompt.blocks import Draft, compose, title_from
from bridge.prompt.packing import Packed, pack
from bridge.prompt.templates import split_command
from bridge.rpi import errors
from bridge.session import pictures
from bridge.session.commands import SlashCommand
from bridge.session.context import Context
from bridge.session.turn import Turn


def read_prompt(blocks: list[Block]) -> Draft:
    draft = compose(blocks)
    if not any(not isinstance(part, str) or not part.isspace() for part in draft.parts):
        raise BridgeError("empty_prompt", "The prompt is empty. Send some text, a file or a picture.")
    return draft


def command_in(blocks: list[Block]) -> tuple[str, str] | None:
    return split_command(blocks[0].text or "") if blocks[0].type == "text" else None


async def send_prompt(
    context: Context, turn: Turn, blocks: list[Block], draft: Draft, commands: dict[str, SlashCommand]
) -> StopReason:
    name, arguments = command_in(blocks) or ("", "")
    if name in commands:
        expansion = await commands[name].run(turn, arguments)
        if expansion is None:
            if any(not isinstance(part, str) or part.strip() for part in draft.parts[1:]):
                context.voice.remark(f"/{name} takes only text, so what came with it was not used.")
            return "end_turn"
        draft.parts[:1] = expansion
    if not context.record.title and (title := title_from([block.text or block.name or "" for block in blocks])):
        context.save_if_possible(title=title)
        context.editor.show([SessionTitle(title)])
    if notes := context.take_notes(new_prompt=True):
        draft.parts.insert(0, notes)
    packed = await _pack(context, turn, draft)
    return await turn.prompt(packed.fields, packed.ahead)


async def steer(context: Context, turn: Turn, draft: Draft) -> bool:
    """Whether the running turn took the message. It does so once its current reply and tools are done."""
    packed = await _pack(context, turn, draft, "rpi takes only text during a turn")
    try:
        entry_id = await turn.queue.add(str(packed.fields["message"]), "steer") if turn.steerable else None
    except errors.RpiError:
        return False
    return entry_id is not None and await turn.queue.is_taken(entry_id)


async def _pack(context: Context, turn: Turn, draft: Draft, no_pictures: str | None = None) -> Packed:
    await pictures.fit(draft, turn.agent, no_pictures)
    packed = pack(draft, turn.agent.rpi.ready, context.spill)
    for remark in draft.remarks if context.voice.in_turn else ():
        context.voice.remark(remark)
    return packed
