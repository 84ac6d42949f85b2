"""Rules in words, each saying how far it reaches."""

from collections.abc import Callable, Iterable

from bridge.markdown import code, one_line
from bridge.permissions.ruling import Offer, Rule, Ruling

BYPASSED = "Bypass mode asks nothing."

_MAX_NAMED_RULES = 6  # An "always" is offered only if its label can name all that it adds.
_MAX_RULE_CHARS = 20_000


def _subject(rule: Rule, quote: Callable[[str], str]) -> str:
    match rule.reach:
        case "prefix":
            return quote(f"{rule.value} …")
        case "command":
            return f"exactly {quote(rule.value)}"
        case "extensions":
            return "this project's own code"
        case "beyondUndo":
            return f"changes to {quote(rule.value)} that cannot be undone"
        case "sandboxSecret":
            return f"programs in the sandbox reading {quote(rule.value)}"
        case "edits":
            return "edits inside the workspace"
        case "file":
            return f"edits to {quote(rule.value)}"
        case "folder":
            return f"reading files directly in {quote(rule.value)}"
        case "secret":
            return f"reading {quote(rule.value)}"
        case "tool":
            return quote(rule.value)


def _extent(rule: Rule) -> str:
    if rule.reach == "extensions":
        return ""
    if not rule.lasts:
        return " for this session"
    return " in every project" if rule.everywhere else " in this project"


def brief(text: str) -> str:
    """Text for a label or a reason. Editors show those as they are, so they hold no Markdown."""
    return one_line(text, 60).replace("`", "'")


def _plain_subject(rule: Rule) -> str:
    """An exact command can hold any words, so quotes show where it ends."""
    return _subject(rule, (lambda text: f"“{brief(text)}”") if rule.reach == "command" else brief)


def plain(rule: Rule) -> str:
    return _plain_subject(rule) + _extent(rule)


def refused_by(rule: Rule) -> Ruling:
    return Ruling("refuse", f"A rule rejects {plain(rule)}.", refusal="rule")


def offer(rules: Iterable[Rule], *, title: str = "", has_sandbox: bool = False) -> Offer | None:
    """The rules all allow, or all reject. A title stands for a tool's name."""
    distinct = tuple(dict.fromkeys(rules))
    if not 0 < len(distinct) <= _MAX_NAMED_RULES or any(len(rule.value) > _MAX_RULE_CHARS for rule in distinct):
        return None
    subjects: dict[str, list[str]] = {}
    for rule in distinct:
        subjects.setdefault(_extent(rule), []).append(brief(title) or _plain_subject(rule))
    label = ", and ".join(" and ".join(names) + extent for extent, names in subjects.items())
    if has_sandbox and any(rule.outside_sandbox for rule in distinct):
        label += ", outside the sandbox"
    return Offer(f"Always {'allow' if distinct[0].allow else 'reject'} {label}", distinct)


def rule_line(rule: Rule) -> str:
    """One line of Markdown."""
    line = f"{'Allow' if rule.allow else 'Reject'} {_subject(rule, lambda text: code(one_line(text, 200)))}"
    line += _extent(rule)
    if rule.allow and rule.outside_sandbox:
        line += ", also outside the sandbox"
        line += " while it runs none of the project's code" if rule.while_self_contained else ""
    if rule.allow and rule.in_plan_mode:
        line += ", also in plan mode"
    return line
