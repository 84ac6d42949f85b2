"""A question for an editor that draws only its title, and has one key with its own label for each kind of answer."""

from collections.abc import Sequence

from bridge.editor.protocol import Choice, ChoiceKind
from bridge.markdown import prose

MORE = Choice("more", "Show the other answers", "allow_always")
_LABELS: dict[ChoiceKind, str] = {"allow_once": "Accept", "allow_always": "Always accept", "reject_once": "Reject"}


def pages(choices: Sequence[Choice]) -> list[list[Choice]]:
    """The first of each kind, which is the most careful. If a key is free, it leads to the other single answers."""
    firsts = list({choice.kind: choice for choice in reversed(choices)}.values())
    page = [choice for choice in choices if choice in firsts]
    others = [choice for choice in choices if choice.kind == "allow_once" and choice not in page]
    if not others or any(choice.kind == MORE.kind for choice in page):
        return [page]
    return [[*page, MORE], *pages([*others, *(choice for choice in page if not choice.allows)])]


def legend(page: Sequence[Choice]) -> str:
    """In Markdown. It is empty if the editor's labels say it all."""
    if all(choice.name in ("Allow", "Reject") for choice in page if choice.kind in _LABELS):
        return ""
    names = {choice.kind: choice.name for choice in page}
    return "\n".join(f"- **{label}** means: {prose(names[kind])}" for kind, label in _LABELS.items() if kind in names)
