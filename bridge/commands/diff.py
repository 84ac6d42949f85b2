"""`/diff`: a summary of what the agent has changed, and then each file."""

import uuid

from anyio.to_thread import run_sync

from bridge.conversation.tool_call import ToolCall
from bridge.editor.protocol import Editor
from bridge.errors import BridgeError
from bridge.markdown import code
from bridge.rpi.tool_names import SHOW_CHANGES
from bridge.worksite import diffs
from bridge.worksite.worksite import Worksite
from bridge.workspace.paths import is_below, locate

MAX_NAMED = 30
_MAX_LISTED = 1000


async def show_diff(editor: Editor, worksite: Worksite, path: str, gaps: list[str], *, last_turn: bool) -> None:
    """With a `path`, only of what lies at or below it. `gaps` say what checkpoints cannot show."""
    checkpoints, workspace = worksite.checkpoints, worksite.files.workspace
    changes = diffs.of_files(await checkpoints.changes(last_turn=last_turn))
    renames = diffs.renames_among(changes)
    if path:
        try:
            place = await run_sync(locate, path.strip("`'\""), workspace)
        except ValueError as error:
            raise BridgeError("invalid_params", f"{error} Use /diff, /diff last or /diff PATH.") from None
        changes = [each for each in changes if is_below(each.path, [place.spelled, place.real])]
    old_names = {renames[each.path] for each in changes if each.path in renames}
    changes = [each for each in changes if each.path not in old_names]
    edited = [each for each in changes if each.path not in renames]
    counts = await run_sync(lambda: {each.path: diffs.count_lines(each, checkpoints) for each in edited[:_MAX_LISTED]})

    def label(real: str) -> str:
        return code(workspace.label(checkpoints.spell(real)))

    lines = []
    for each in changes[:_MAX_LISTED]:
        what = "" if each.before and each.after else "new" if each.after else "deleted"
        numbers = "+{:,} -{:,}".format(*counted) if (counted := counts.get(each.path)) else ""
        about = f"renamed from {label(renames[each.path])}" if each.path in renames else f"{what} {numbers}".strip()
        lines.append(f"{label(each.path)}: {about or 'changed'}")
    added, removed = (sum(each[side] for each in counts.values() if each) for side in (0, 1))
    summary = f"{'The last turn' if last_turn else 'This thread'} has changed {count(len(changes), 'file')}"
    summary += f" at {code(path)}" if path else ""
    summary += f", with {count(len(changes) - len(edited), 'rename')}" if len(edited) < len(changes) else ""
    if added or removed:
        summary += (
            f": {'at least ' if edited[_MAX_LISTED:] else ''}{count(added, 'line')} added and {removed:,} removed"
        )
    opening = " ".join([f"{summary}, as far as checkpoints show." if gaps else f"{summary}.", *gaps])
    editor.say(f"{opening}\n\n{bullets(lines, len(changes))}".rstrip())
    for change in (await run_sync(diffs.show, edited, checkpoints, diffs.IN_THREAD)).files:
        call = ToolCall(f"bridge-{uuid.uuid4()}", SHOW_CHANGES)  # Editors draw diffs only in tool calls.
        call.learn_arguments({"path": change.path})
        call.changes = [change]
        call.end("done")
        editor.show([call])
        await editor.caught_up()


def bullets(lines: list[str], total: int) -> str:
    more = [f"and {total - len(lines):,} more"] if total > len(lines) else []
    return "\n".join(f"- {line}" for line in (*lines, *more))


def count(number: int, noun: str) -> str:
    if number == 0:
        return f"no {noun}s"
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
