"""Rules in words, each saying how far it reaches."""

from collections.abc import Callable, Iterable, Sequence

from bridge.markdown import code, one_line
from bridge.permissions.ruling import Offer, Rule, Ruling

BYPASSED = "Bypass mode asks nothing."

_MAX_NAMED_RULES = 6  # An "always" is offered only if the question can name all that it adds.
_MAX_LABEL_CHARS = 64  # A line of an editor's side panel.
_MAX_RULE_CHARS = 20_000


def _subject(rule: Rule, quote: Callable[[str], str]) -> str:
    match rule.reach:
        case "prefix":
            return quote(f"{rule.value} …")
        case "anyArguments":
            return quote(f"{rule.value} *")
        case "host":
            return f"connections to {quote(rule.value)}"
        case "fetch":
            return f"fetching pages from {quote(rule.value)}"
        case "workspace":
            return f"{quote(rule.value)} as part of the workspace"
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


def listed(names: Sequence[str], most: int = 20) -> str:
    *first, last = [*names[:most], f"{len(names) - most:,} more"] if names[most:] else names
    return f"{', '.join(first)} and {last}" if first else last


def plain_subject(rule: Rule) -> str:
    """An exact command can hold any words, so quotes show where it ends."""
    return _subject(rule, (lambda text: f"“{brief(text)}”") if rule.reach == "command" else brief)


def plain(rule: Rule) -> str:
    return plain_subject(rule) + _extent(rule)


def refused_by(rule: Rule) -> Ruling:
    return Ruling("refuse", f"A rule rejects {plain(rule)}.", refusal="rule")


def offer(rules: Iterable[Rule], *, title: str = "", has_sandbox: bool = False, command: str = "") -> Offer | None:
    """The rules all allow, or all reject. A title stands for a tool's name, and `command` is the one in question."""
    distinct = tuple(dict.fromkeys(rules))
    if not 0 < len(distinct) <= _MAX_NAMED_RULES or any(len(rule.value) > _MAX_RULE_CHARS for rule in distinct):
        return None
    subjects: dict[str, list[str]] = {}
    for rule in distinct:
        subjects.setdefault(_extent(rule), []).append(brief(title) or plain_subject(rule))
    label = ", and ".join(" and ".join(names) + extent for extent, names in subjects.items())
    where = ", outside the sandbox" if has_sandbox and any(rule.outside_sandbox for rule in distinct) else ""
    verb = f"Always {'allow' if distinct[0].allow else 'reject'}"
    if len(whole := f"{verb} {label}{where}") <= _MAX_LABEL_CHARS:
        return Offer(whole, distinct)
    rest = where or (next(iter(subjects)) if len(subjects) == 1 else "")
    if [(rule.reach, rule.value) for rule in distinct] == [("command", command.strip())]:
        return Offer(f"{verb} exactly this command{rest}", distinct)
    return Offer(f"{verb}{rest}", distinct, f"“{verb}” covers {label}.")


def rule_line(rule: Rule) -> str:
    """One line of Markdown."""
    line = f"{'Allow' if rule.allow else 'Reject'} {_subject(rule, lambda text: code(one_line(text, 200)))}"
    line += _extent(rule)
    if rule.allow and rule.always_outside:
        line += ", always outside the sandbox"
    elif rule.allow and rule.outside_sandbox:
        line += ", also outside the sandbox"
        line += " while it runs none of the project's code" if rule.while_self_contained else ""
    if rule.allow and rule.with_secrets:
        line += ", although programs can read secret files"
    if rule.allow and rule.in_plan_mode:
        line += ", also in plan mode"
    return line
