"""Keeping an "always" answer."""

from bridge.acp.updates import PermissionOption
from bridge.approvals.policy import Rule, Scope
from bridge.session.context import Context


def remember(context: Context, scope: Scope, chosen: PermissionOption) -> None:
    if not chosen.kind.endswith("always"):
        return
    try:
        context.rules.add(Rule(scope.reach, scope.value, chosen.allows, context.mode == "plan"))
    except OSError as error:
        context.voice.notice("Your answer could not be saved, so you will be asked again.", str(error))
