"""Project trust. rpi would load a project's native code with no question, so opening a clone would run it."""

import anyio.to_thread

from bridge.acp.updates import PermissionOption
from bridge.approvals.policy import Scope
from bridge.markdown import code
from bridge.rpi.project import Project, inspect_project
from bridge.session.context import Context
from bridge.session.remembering import remember

_OPTIONS = (
    PermissionOption("allow_always", "Trust this project", "allow_always"),
    PermissionOption("reject_once", "Not now", "reject_once"),
    PermissionOption("reject_always", "Do not trust this project", "reject_always"),
)


def _answer(context: Context) -> bool | None:
    answers = [rule.allow for rule in context.rules.all() if rule.reach == "extensions"]
    return all(answers) if answers else None


def project_and_trust(context: Context) -> tuple[Project, bool]:
    project = inspect_project(context.config, context.setup.cwd)
    return project, bool(project.trust(_answer(context)))


async def ask_about_trust(context: Context) -> bool:
    """Whether there was anything to ask."""
    project = await anyio.to_thread.run_sync(inspect_project, context.config, context.setup.cwd)
    for problem in project.problems:
        context.voice.notice_once(problem)
    if not project.should_ask(_answer(context)):
        return False
    offers = "".join(f"\n- {offer}" for offer in project.needs_trust)
    question = f"{code(context.setup.cwd)} brings:\n{offers}\n\nThe session also works without them."
    chosen = await context.voice.ask("Trust this project?", question, _OPTIONS)
    if chosen:
        remember(context, Scope("extensions"), chosen)
    return True
