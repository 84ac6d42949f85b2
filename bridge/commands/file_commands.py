"""Commands that stand for a prompt: the user's templates and skills, and two templates of our own."""

import re
from collections.abc import Callable
from functools import partial

from bridge.commands.command import Runner, SlashCommand
from bridge.errors import BridgeError
from bridge.frozen import bundle
from bridge.guidance.guide import Guide
from bridge.prompt.templates import expand_skill, expand_template
from bridge.rpi.content import Part
from bridge.rpi.resources import Resource, find_skills, find_templates
from bridge.rpi.settings import Settings

# These two have no placeholder, so whatever the user adds to the command follows them exactly as it was typed.
_REVIEW = """\
Review the uncommitted changes, or if there are none, the current branch against the default branch. Do not edit \
anything. If I name a branch or a commit below, review instead all that differs from the merge base with it, \
uncommitted work included. If I name files, review those.

Read the diff, and enough of the code around it to judge it. Look first for what would break: wrong results, lost \
data, security holes, missed cases and races. Then look for missing tests, and for code that the project already had. \
Leave out matters of taste, and faults that these changes did not bring in.

List your findings with the most serious first. For each, give the file and line, the input or situation in which it \
goes wrong, and the fix in a sentence. If you find nothing, say so, and say what you did not check."""

_INIT = """\
Write an AGENTS.md for this project, for a coding agent that has never seen it. If there is one, improve it and keep \
what is still true.

First read the README, the build and CI files, any other instructions for agents, and enough code to know its layout. \
Then write down only what would take a newcomer a while to find out:
- the exact commands to build, lint and test, and to run a single test;
- how the main parts fit together, and where a new feature goes;
- the conventions that this project follows and that no tool enforces;
- files that are generated or must not be edited, and known traps.

State only what you have seen in the project. Leave out general advice and lists of files. Keep it under 80 lines."""


def _as_prompt(expand: Callable[[str], str], description: str, hint: str, problem: str = "") -> SlashCommand:
    async def run(runner: Runner, arguments: str) -> list[Part]:
        if problem:
            raise BridgeError("command_failed", problem)
        return [expand(arguments)]

    return SlashCommand(description, hint, run)


_OUR_TEMPLATES = {
    "review": _as_prompt(
        partial(expand_template, _REVIEW), "Review your changes for faults", "base or focus (optional)"
    ),
    "init": _as_prompt(partial(expand_template, _INIT), "Write an AGENTS.md for this project", "wishes (optional)"),
}


def _from_file(resource: Resource, expand: Callable[[str], str], hint: str) -> SlashCommand:
    first_line = re.sub(r"^#{1,6} +", "", resource.body.partition("\n")[0])
    problem = resource.problem or ("" if resource.body else f"{resource.path} is empty. Write a prompt in it.")
    return _as_prompt(
        expand, resource.problem or resource.description or first_line, resource.argument_hint or hint, problem
    )


def file_commands(settings: Settings, trusted: bool, guide: Guide) -> dict[str, SlashCommand]:
    """It blocks. A template of the user's replaces ours of the same name."""
    found, others = dict(_OUR_TEMPLATES), guide.find()
    with bundle.late_imports():
        for name, template in (others.commands | find_templates(settings, trusted=trusted)).items():
            found[name] = _from_file(template, partial(expand_template, template.body), "arguments")
        for name, skill in (find_skills(settings, trusted=trusted) | others.skills).items():
            expand = partial(expand_skill, name, str(skill.path), str(skill.path.parent), skill.body)
            found[f"skill:{name}"] = _from_file(skill, expand, "instructions")
    return found
