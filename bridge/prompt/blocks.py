"""The editor's prompt blocks as text and pictures for the model, and back again for a replay."""

import base64
import re
from collections.abc import Iterator
from urllib.parse import unquote

from msgspec import Struct, field

from bridge.markdown import one_line
from bridge.rpi.content import Part, Picture
from bridge.workspace.paths import path_in_uri

_FILE_OPEN = r'(?m)^<file uri="([^"\n]*)">\n'
_FILE_CLOSE = "\n</file>"
_SKILL_OPEN = r'<skill name="([^"\n]*)" location="'
_SKILL_CLOSE = "\n</skill>"
_NOTE_OPEN, _NOTE_CLOSE = "<editor-note>", "</editor-note>"


class MentionedResource(Struct, frozen=True):
    uri: str = ""
    text: str | None = None
    blob: str | None = None
    mime_type: str | None = None


class Block(Struct, frozen=True):
    """One class for every kind of content, so that a kind we do not know is still named to the user."""

    type: str
    text: str | None = None
    data: str | None = None
    mime_type: str | None = None
    uri: str | None = None
    name: str | None = None
    resource: MentionedResource | None = None


class Mention(Struct, frozen=True):
    """A file that came with a stored prompt."""

    uri: str
    text: str


class Draft(Struct):
    parts: list[Part] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # What did not reach the model as it was given.

    def leave_out(self, what: str, why: str) -> str:
        """The text that takes its place. The user is told the same."""
        self.remarks.append(f"{what} was left out: {why}.")
        return f"[{self.remarks[-1]}]"


def has_content(blocks: list[Block]) -> bool:
    return any(block.type != "text" or (block.text and not block.text.isspace()) for block in blocks)


def compose(blocks: list[Block]) -> Draft:
    draft = Draft()
    for block in blocks:
        match block:
            case Block(type="text"):
                draft.parts.append(block.text or "")
            case Block(type="image", data=str(data)) if data:
                draft.parts.append(Picture(data, block.mime_type or ""))
            case Block(type="resource_link" | "image", uri=str(uri)):
                draft.parts.append(f"@{block.name} ({uri})" if block.name else f"@{uri}")
            case Block(type="resource", resource=MentionedResource() as resource):
                draft.parts.append(_embed(resource, draft))
            case _:
                what = "Audio" if block.type == "audio" else f"Content of the type {one_line(block.type)!r}"
                draft.parts.append(draft.leave_out(what, "rpi takes only text and pictures"))
    draft.parts = [part for part in draft.parts if part]
    return draft


def _embed(resource: MentionedResource, draft: Draft) -> Part:
    text = resource.text
    if text is None and resource.blob:
        if (resource.mime_type or "").startswith("image/") and "svg" not in (resource.mime_type or ""):
            return Picture(resource.blob, resource.mime_type or "")
        try:
            text = base64.b64decode(resource.blob).decode()
        except ValueError:
            return draft.leave_out(f"The content of {resource.uri}", "it is neither text nor a picture")
    if text is None:
        return f"@{resource.uri}"
    uri = resource.uri.replace('"', "%22").replace("\n", "%0A")
    return f'<file uri="{uri}">\n{text}{_FILE_CLOSE}'


def joined(parts: list[Part]) -> list[Part]:
    """Neighbouring texts as one."""
    runs: list[list[str] | Picture] = []
    for part in parts:
        if isinstance(part, Picture):
            runs.append(part)
        elif runs and isinstance(runs[-1], list):
            runs[-1].append(part)
        else:
            runs.append([part])
    return [run if isinstance(run, Picture) else "\n".join(run) for run in runs]


def as_note(text: str) -> str:
    """The bridge's words to the model. They only ever lead a message, and a replay leaves them out."""
    return f"{_NOTE_OPEN}\n{text.replace(_NOTE_CLOSE, ' ')}\n{_NOTE_CLOSE}"


def without_notes(text: str) -> str:
    if text.startswith(_NOTE_OPEN) and (end := text.find(_NOTE_CLOSE)) >= 0:
        return text[end + len(_NOTE_CLOSE) :].removeprefix("\n")
    return text


def as_typed(stored: str) -> Iterator[str | Mention]:
    """A stored prompt as the user wrote it: without our notes, with files as mentions and a skill as its command."""
    text = without_notes(stored)
    if (skill := re.match(_SKILL_OPEN, text)) and (end := text.find(_SKILL_CLOSE)) >= 0:
        text = f"/skill:{skill[1]} {text[end + len(_SKILL_CLOSE) :].lstrip()}".rstrip()
    done, file_open = 0, re.compile(_FILE_OPEN)
    while (opening := file_open.search(text, done)) and (end := text.find(_FILE_CLOSE, opening.end())) >= 0:
        if between := text[done : opening.start()].removesuffix("\n"):
            yield between
        yield Mention(opening[1], text[opening.end() : end])
        done = end + len(_FILE_CLOSE)
        done += text.startswith("\n", done)
    if text[done:]:
        yield text[done:]


def label_of(block: Block) -> str:
    """A block in a line of text: its words, or the name of what it mentions."""
    uri = block.resource.uri if block.resource else block.uri
    return block.text or block.name or (_name_in(uri) if uri and block.type != "image" else "")


def as_argument(block: Block) -> str:
    """A block among a slash command's arguments. A mentioned file is one word, its path."""
    uri = block.resource.uri if block.resource else block.uri
    if block.type not in ("resource", "resource_link") or not uri:
        return block.text or ""
    word = path_in_uri(uri) if uri.startswith("file://") else uri
    return f' "{word}" ' if any(map(str.isspace, word)) else f" {word} "


def _name_in(uri: str) -> str:
    return unquote(re.split("[?#]", uri)[0].rstrip("/").rpartition("/")[2])


def title_from(texts: list[str]) -> str | None:
    return one_line(" ".join(text[:1000] for text in texts)) or None


def title_from_stored(stored: str) -> str | None:
    return title_from([each if isinstance(each, str) else _name_in(each.uri) for each in as_typed(stored)])
