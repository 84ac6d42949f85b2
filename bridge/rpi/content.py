"""What we give the model, in prompts, as tools and in their results."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

_XML = str.maketrans({'"': "&quot;", "&": "&amp;", "<": "&lt;", ">": "&gt;"})


class Definition(Struct, frozen=True):
    """A tool as the model is told of it. The snippet goes into rpi's system prompt."""

    name: str
    description: str
    parameters: dict[str, Any]
    snippet: str = ""


class Picture(Struct, frozen=True, rename="camel", tag_field="type", tag="image"):
    data: str  # base64
    mime_type: str


Part = str | Picture


def text_of(parts: list[Part]) -> str:
    return "\n".join(part for part in parts if isinstance(part, str))


def as_blocks(parts: list[Part]) -> list[object]:
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]


def cut_to_bytes(text: str, limit: int) -> str:
    return text.encode(errors="replace")[:limit].decode(errors="ignore")


def framed(path: str, text: str) -> str:
    """A file of instructions, as rpi gives one to the model."""
    return f'<project_instructions path="{path.translate(_XML)}">\n{text}\n</project_instructions>\n\n'


def framed_paths(text: str) -> Iterator[str]:
    for path in re.findall(r'(?m)^<project_instructions path="([^"]*)">$', text):
        yield path.replace("&quot;", '"').replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
