"""An extension's question as a form or as a row of buttons, and the reply as rpi's answer."""

from dataclasses import dataclass
from typing import Any

from bridge.editor.protocol import Answer, Choice, ChoiceKind
from bridge.markdown import one_line
from bridge.rpi.tool_names import as_object, text_argument

DEFAULT_TIMEOUT_S = 300
_KINDS: dict[str, ChoiceKind] = {
    "allow_once": "allow_once",
    "allow_always": "allow_always",
    "reject_once": "reject_once",
    "reject_always": "reject_always",
}


@dataclass(frozen=True)
class Question:
    message: str
    titles: list[str]
    descriptions: list[str]
    multiple: bool
    free_form: bool
    comment: bool
    is_input: bool
    suggestion: str


def timeout_of(ui: dict[str, Any], default: float) -> float:
    seconds = ui.get("timeout")
    return seconds if isinstance(seconds, int | float) and seconds > 0 else default


def _options(ui: dict[str, Any]) -> list[dict[str, Any]]:
    listed = ui["options"] if isinstance(ui.get("options"), list) else []
    options = ({"title": option} if isinstance(option, str) else as_object(option) for option in listed)
    return [option for option in options if text_argument(option, "title")]


def read_question(ui: dict[str, Any]) -> Question:
    heading = ": ".join(filter(None, (text_argument(ui, "header"), text_argument(ui, "question"))))
    context = text_argument(ui, "context") or text_argument(ui, "message")
    options = _options(ui)
    if not options and ui.get("kind") == "confirm":
        options = [{"title": "Yes"}, {"title": "No"}]
    return Question(
        message="\n\n".join(filter(None, (heading, context))) or "An extension has a question.",
        titles=[option["title"] for option in options],
        descriptions=[text_argument(option, "description") for option in options],
        multiple=ui.get("allowMultiple") is True and bool(options),
        free_form=ui.get("allowFreeform") is True or ui.get("kind") == "input" or not options,
        comment=ui.get("allowComment") is True,
        is_input=ui.get("kind") == "input",
        suggestion=text_argument(ui, "suggest"),
    )


def permission_choices(ui: dict[str, Any]) -> list[Choice]:
    return [
        Choice(str(place), option["title"], _KINDS[option["permission"]])
        for place, option in enumerate(_options(ui))
        if text_argument(option, "permission") in _KINDS
    ]


def buttons(question: Question) -> list[Choice]:
    """For an editor with no forms. Empty if the question is more than a single choice."""
    if question.multiple or not question.titles:
        return []
    names = (one_line(title.replace("`", ""), 200) for title in question.titles)  # Models write Markdown in them.
    choices = [Choice(str(place), name, "allow_once") for place, name in enumerate(names)]
    return [*choices, Choice("skip", "Do not answer", "reject_once")]


def legend(question: Question) -> str:
    pairs = zip(question.titles, question.descriptions, strict=True)
    return "\n".join(f"- {title}: {about}" if about else f"- {title}" for title, about in pairs)


def form(question: Question) -> dict[str, Any]:
    value: dict[str, Any] = {"type": "string"}
    # The protocol's lists hold only fixed choices, so what is typed freely gets a field of its own.
    if question.multiple or not question.free_form:
        value["enum"] = question.titles
    elif question.suggestion:
        value["default"] = question.suggestion
    key, answer = ("answers", {"type": "array", "items": value}) if question.multiple else ("answer", value)
    answer["title"] = "Answer"
    if any(question.descriptions) or (question.titles and "enum" not in value):
        answer["description"] = legend(question)
    properties = {key: answer}
    if question.multiple and question.free_form:
        properties["other"] = {"type": "string", "title": "Another answer"}
    if question.comment:
        properties["comment"] = {"type": "string", "title": "Comment"}
    return {"type": "object", "properties": properties, "required": [key]}


def answer_from_form(question: Question, content: dict[str, Any]) -> Answer | None:
    values: Any = content.get("answers") if question.multiple else [content.get("answer")]
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        return None
    other = text_argument(content, "other")
    if question.multiple and other and other not in values:
        values = [*values, other]
    comment = text_argument(content, "comment") if question.comment else ""
    return checked(question, Answer(values=values, text=comment or None))


def checked(question: Question, answer: Answer) -> Answer | None:
    """None unless it is an answer that the question allows."""
    values = answer.values or ([answer.text] if question.is_input and answer.text else [])
    if not values or len(set(values)) < len(values) or (len(values) > 1 and not question.multiple):
        return None
    if not question.free_form and not set(values) <= set(question.titles):
        return None
    return Answer(values=values, text=values[0] if question.is_input else answer.text)
