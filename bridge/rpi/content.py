"""What we give the model, in prompts, as tools and in their results."""

from typing import Any

from msgspec import Struct


class Definition(Struct, frozen=True):
    """A tool as the model is told of it. The snippet and the guidelines go into rpi's system prompt."""

    name: str
    description: str
    parameters: dict[str, Any]
    snippet: str = ""
    guidelines: tuple[str, ...] = ()


class Picture(Struct, frozen=True, rename="camel", tag_field="type", tag="image"):
    data: str  # base64
    mime_type: str


Part = str | Picture


def as_blocks(parts: list[Part]) -> list[object]:
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]


def cut_to_bytes(text: str, limit: int) -> str:
    return text.encode(errors="replace")[:limit].decode(errors="ignore")
