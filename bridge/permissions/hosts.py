"""The ruling on a connection. Hosts are named as rules name them: with a port, unless it is one of the web's."""

from collections.abc import Iterator

from msgspec import structs

from bridge.permissions import places
from bridge.permissions.actions import Connect
from bridge.permissions.labels import BYPASSED, listed, refused_by
from bridge.permissions.ruling import Offer, Reach, Rule, Ruling
from bridge.permissions.situation import Situation


def decide_connection(action: Connect, situation: Situation) -> Ruling:
    if situation.mode == "bypass":
        return Ruling("allow", BYPASSED)
    reach: Reach = "fetch" if action.only_fetches else "host"
    rules = [rule for rule in situation.rules if rule.reach in (reach, "host")]
    for name in action.hosts:
        rejecting = {*_covering(name), *_covering(name.rpartition(":")[0])}
        if rejection := next((rule for rule in rules if not rule.allow and rule.value in rejecting), None):
            return refused_by(rejection)
    # Any command may have left a copy of them, so it makes no difference whether this one can read them.
    secrets = [rule.value for rule in situation.rules if rule.reach == "sandboxSecret" and rule.allow]
    allowed = {rule.value for rule in rules if situation.counts(rule) and (rule.with_secrets or not secrets)}
    if not (missing := [name for name in action.hosts if allowed.isdisjoint(_covering(name))]):
        return Ruling("allow", "Rules allow the connection.")
    granted = tuple(structs.replace(situation.allowing(reach, name), with_secrets=bool(secrets)) for name in missing)
    title = f"{'Fetch pages from' if action.only_fetches else 'Let commands connect to'} {listed(missing)}"
    why = "" if action.only_fetches else "They stay in the sandbox, but can send the project's files there."
    if secrets:
        names = listed([places.shown(path, situation.bounds) for path in secrets], 3)
        title += f", although {'programs' if action.only_fetches else 'they'} can read {names}"
        why = f"Those secrets could be sent there. {why}"
    return Ruling(
        "ask",
        why.strip(),
        title=f"{title}?",
        for_turn=granted,
        always_allow=Offer("Always allow in this project", granted),
        always_reject=Offer("Always reject in this project", tuple(Rule(reach, name, False) for name in missing)),
    )


def _covering(name: str) -> Iterator[str]:
    yield name
    while "." in name:
        name = name.partition(".")[2]
        yield f"*.{name}"
