"""Project trust. rpi would load a project's native code with no question, so opening a clone would run it."""

from bridge.acp.updates import PermissionOption
from bridge.approvals.policy import Scope
from bridge.markdown import code
from bridge.rpi.command_line import without_project_code
from bridge.rpi.settings import Settings
from bridge.session.context import Context
from bridge.session.remembering import remember

_OPTIONS = (
    PermissionOption("allow_always", "Trust this project, and load its extensions", "allow_always"),
    PermissionOption("reject_once", "Not now", "reject_once"),
    PermissionOption("reject_always", "Do not trust this project", "reject_always"),
)


def _answer(context: Context, settings: Settings) -> bool | None:
    answers = [rule.allow for rule in context.rules.all() if rule.reach == "extensions"]
    return all(answers) if answers else settings.rpi_trusts_project


def trust_args(context: Context, settings: Settings) -> list[str]:
    if not settings.project_code or settings.rpi_trusts_project is False or _answer(context, settings):
        return []
    return without_project_code(settings)


async def ask_about_trust(context: Context) -> bool:
    """Whether there was anything to ask."""
    settings = context.settings()
    if not settings.project_code or _answer(context, settings) is not None:
        return False
    question = (
        f"{code(context.setup.cwd)} brings native code of its own ({', '.join(map(code, settings.project_code))}). "
        "It would run with all your rights, and no approval can hold it back. The session also works without it."
    )
    chosen = await context.voice.ask("Trust this project's extensions?", question, _OPTIONS)
    if chosen:
        remember(context, Scope("extensions"), chosen)
    return True
