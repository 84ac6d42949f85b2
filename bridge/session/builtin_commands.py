"""The slash commands that are the bridge's own."""

import os
import uuid
from collections.abc import Awaitable, Callable
from pathlib import Path

from bridge.acp.updates import CompactionStatus, SessionTitle
from bridge.approvals.labels import describe
from bridge.approvals.policy import Rule
from bridge.errors import BridgeError
from bridge.host.children import run_child
from bridge.markdown import code, fenced, literal, one_line
from bridge.rpi import failures
from bridge.rpi.history import latest_messages
from bridge.rpi.locate import find_rpi
from bridge.rpi.messages import State
from bridge.session.context import Context
from bridge.session.trust import project_and_trust
from bridge.session.turn import Turn
from bridge.store.saved import transcript_of
from bridge.store.terminal import terminal_command
from bridge.translate import notices

MAX_TITLE_CHARS = 500


def clean_title(title: str) -> str:
    if not (line := one_line(title, MAX_TITLE_CHARS)):
        raise BridgeError("invalid_params", "A title cannot be blank.")
    return line


def rename(context: Context, title: str) -> None:
    context.save(title=title)
    context.editor.show([SessionTitle(title)])


async def _compact(context: Context, turn: Turn, instructions: str) -> None:
    editor, compaction_id = context.editor, f"compaction-{uuid.uuid4()}"
    editor.show(notices.compaction(editor.client, compaction_id, "in_progress"))
    status: CompactionStatus = "cancelled"
    reason = None
    try:
        settled = await turn.compact(instructions)
        if settled.outcome == "compacted":
            status = "completed"
        elif settled.outcome == "declined":
            context.voice.say("Nothing to compact yet.")
        else:
            raise failures.from_turn(settled.error or settled.summary)
    except Exception as error:
        status, reason = "failed", str(error)
        raise
    finally:
        editor.show(notices.compaction(editor.client, compaction_id, status, reason))


async def _session(context: Context, turn: Turn, arguments: str) -> None:
    agent = turn.agent
    state = await agent.rpi.ask("get_state", State)
    replies = [message.usage for message in await latest_messages(agent.rpi) if message.role == "assistant"]
    facts = {
        "Model": f"{code(agent.model.key)}, thinking {state.thinking_level}",
        "Context": f"{state.context_used or 0:,} of {agent.model.context_window:,} tokens",
        "Tokens in all": f"{sum(usage.total_tokens for usage in replies if usage):,}",
        "Cost": f"{context.record.cost:.4f} USD",
        "File": code(transcript_of(context.config.session_dir, context.id)),
    }
    project, trusted = project_and_trust(context)
    approve = trusted or not project.needs_trust
    command = terminal_command(
        context.config, context.store.saved(), context.record, context.setup.cwd, approve=approve
    )
    lines = "\n".join(f"- **{name}:** {fact}" for name, fact in facts.items())
    context.voice.say(f"{lines}\n\nTo continue a copy of it in a terminal:\n\n{fenced(command)}")


async def _name(context: Context, turn: Turn, title: str) -> None:
    if title:
        rename(context, clean_title(title))
    named = context.record.title
    context.voice.say(f"This session is named {code(named)}." if named else "Give this session a name: `/name TITLE`.")


async def _export(context: Context, turn: Turn, file: str) -> None:
    config = context.config
    target = Path(context.workspace.resolve(file.strip("\"'"))) if file else context.folder / "session.html"
    if file and os.path.lexists(target):
        raise BridgeError("command_failed", f"{target} exists already. Name a new file, so that nothing is lost.")
    argv = [*find_rpi(config).command, "--export", transcript_of(config.session_dir, context.id), str(target)]
    target.parent.mkdir(parents=True, exist_ok=True)
    status, stderr = await run_child(argv, cwd=context.folder, env=config.env)
    if status:
        raise BridgeError("command_failed", f"rpi could not export the session: {stderr}")
    context.voice.say(f"Exported to {code(str(target))}.")


def _rule_line(context: Context, number: int, rule: Rule) -> str:
    reach = describe(rule, literal(context.lent_titles.get(rule.value, rule.value)))
    subject = f": {code(rule.value)}" if rule.reach in ("command", "file", "folder") else ""
    return (
        f"{number}. {'Allow' if rule.allow else 'Reject'} {reach}{' (also in plan mode)' * rule.in_plan_mode}{subject}"
    )


async def _permissions(context: Context, turn: Turn, arguments: str) -> None:
    rules = context.rules.all()
    match arguments.split():
        case ["clear"]:
            context.rules.replace([])
        case ["remove", *numbers] if numbers and set(numbers) <= {str(place + 1) for place in range(len(rules))}:
            context.rules.replace([rule for place, rule in enumerate(rules, 1) if str(place) not in numbers])
        case [_, *_]:
            raise BridgeError("command_failed", "Use /permissions, /permissions remove NUMBER or /permissions clear.")
    lines = [_rule_line(context, number, rule) for number, rule in enumerate(context.rules.all(), 1)]
    advice = "\n\nRemove one with `/permissions remove NUMBER`, or all with `/permissions clear`."
    context.voice.say("\n".join(lines) + advice if lines else "No answers are remembered for this project.")


BUILT_IN: dict[str, tuple[str, str, Callable[[Context, Turn, str], Awaitable[None]]]] = {
    "compact": ("Summarise the conversation to free context", "instructions (optional)", _compact),
    "session": ("Show the model, tokens, cost and file", "", _session),
    "name": ("Name this session", "title", _name),
    "export": ("Save the conversation as HTML", "file (optional)", _export),
    "permissions": ("List or remove remembered answers", "remove NUMBER | clear", _permissions),
}
