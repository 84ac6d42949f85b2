"""What we give the model, in prompts and in the results of lent tools."""

from msgspec import Struct


class Picture(Struct, frozen=True, rename="camel", tag_field="type", tag="image"):
    data: str  # base64
    mime_type: str


Part = str | Picture


def as_blocks(parts: list[Part]) -> list[object]:
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]


def cut_to_bytes(text: str, limit: int) -> str:
    return text.encode(errors="replace")[:limit].decode(errors="ignore")
