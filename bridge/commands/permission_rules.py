"""`/permissions` and `/add-dir`: listing, adding and removing rules, and explaining a verdict."""

from anyio.to_thread import run_sync

from bridge.commands.command import Runner, SlashCommand
from bridge.editor.protocol import Editor
from bridge.errors import BridgeError
from bridge.markdown import code, literal
from bridge.permissions import by_hand
from bridge.permissions.labels import rule_line
from bridge.permissions.permissions import Permissions
from bridge.permissions.ruling import Rule
from bridge.permissions.situation import Situation
from bridge.worksite.worksite import Worksite

_HINT = "allow|reject [--everywhere] [--outside|--host|--fetch|--folder] WHAT | check COMMAND | remove NUMBER | clear"
_LETS_OUT = (
    "In Auto mode that command may now leave the sandbox unasked. It then runs with all your rights, and so does any "
    "script, hook or package that it starts, even one that the model has changed.\n\n"
)
_ADVICE = "Remove one with `/permissions remove NUMBER`, or this project's with `/permissions clear`."


async def _situation(permissions: Permissions, worksite: Worksite) -> Situation:
    return await run_sync(permissions.situation, permissions.mode, await worksite.surroundings(after_snapshot=True))


async def _add(arguments: str, permissions: Permissions, worksite: Worksite, *, allow: bool) -> list[Rule]:
    now = await _situation(permissions, worksite)
    await permissions.add(added := await run_sync(lambda: by_hand.rules_for(arguments, allow=allow, situation=now)))
    return added


def add_dir_command(editor: Editor, permissions: Permissions, worksite: Worksite) -> SlashCommand:
    async def run(runner: Runner, path: str) -> None:
        (rule,) = await _add(f"--folder {path}", permissions, worksite, allow=True)
        editor.say(f"{code(rule.value)} is now part of this project's workspace. `/permissions` can remove it.")

    return SlashCommand("Add a folder to the workspace", "path", run)


def permissions_command(editor: Editor, permissions: Permissions, worksite: Worksite) -> SlashCommand:
    rules = permissions.rules

    async def run(runner: Runner, arguments: str) -> None:
        verb, rest = [*arguments.split(maxsplit=1), "", ""][:2]
        if verb == "check":
            editor.say(await run_sync(by_hand.explain, rest, await _situation(permissions, worksite)))
            return
        by_number = {str(number): rule for number, rule in enumerate(await run_sync(rules.all), 1)}
        if verb in ("allow", "reject"):
            added = await _add(rest, permissions, worksite, allow=verb == "allow")
            if any(rule.allow and rule.outside_sandbox for rule in added):
                editor.say(_LETS_OUT)
        elif verb == "remove" and rest and by_number.keys() >= set(rest.split()):
            await run_sync(rules.remove, [by_number[number] for number in rest.split()])
        elif arguments == "clear":
            await run_sync(rules.remove, [rule for rule in by_number.values() if not rule.everywhere])
        elif arguments:
            raise BridgeError("invalid_params", f"Use /permissions alone to list the rules, or with: {_HINT}")
        lines = [f"{number}. {rule_line(rule)}" for number, rule in enumerate(await run_sync(rules.all), 1)]
        if rules.problem:
            editor.say(f"{literal(rules.problem)}\n\n")
        editor.say("\n".join([*lines, "", _ADVICE]) if lines else "No answers are remembered for this project.")

    return SlashCommand("List, add or remove rules, or check a command", _HINT, run)
