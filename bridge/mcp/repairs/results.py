"""A tool's result, mended. The call has happened, so the model is better off with what it gave than with an error."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_LONG_CHARS = 200  # A shorter repeat costs little, and the structure is clearer with it.
_REPEATED = "[as in the content above]"


def repair_result(result: dict[str, Any]) -> dict[str, Any]:
    """Gives only well-formed content blocks. What `structuredContent` adds to them becomes text."""
    content = result.get("content") or []
    blocks = content if isinstance(content, list) else [content]
    repaired = {key: value for key, value in result.items() if key not in ("structuredContent", "_meta")}
    repaired["content"] = [_repair_block(block) for block in blocks]
    repaired["isError"] = result.get("isError") in (True, "true")
    structured = result.get("structuredContent")
    if structured is not None and not _repeats(structured, blocks):
        rest = _without(structured, {text for text in _strings(blocks) if len(text) >= _LONG_CHARS})
        repaired["content"].append(_text(json.dumps(rest, ensure_ascii=False)))
    return repaired


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _repair_block(block: Any) -> dict[str, Any]:
    """Keeps only the members that reach the model, so that no other can fail the SDK's check."""
    match block:
        case str(text) | {"type": "text", "text": str(text)}:
            return _text(text)
        case {"type": "image" | "audio" as kind, "data": str(data)}:
            return {"type": kind, "data": data, "mimeType": str(block.get("mimeType") or "")}
        case {"type": "resource_link", "uri": str(uri)}:
            return {"type": "resource_link", "uri": uri, "name": str(block.get("name") or "")}
        case {"type": "resource", "resource": dict(resource)}:
            kept = {key: resource[key] for key in ("text", "blob", "mimeType") if isinstance(resource.get(key), str)}
            if "blob" not in kept:
                kept.setdefault("text", "")
            return {"type": "resource", "resource": {"uri": str(resource.get("uri") or "")} | kept}
        case {"type": kind, "data": str()}:  # Likely base64, which is of no use as text.
            return _text(f"[Content of the type {str(kind)[:40]!r} was left out: rpi takes only text and pictures.]")
    return _text(json.dumps(block, ensure_ascii=False))


def _repeats(structured: Any, blocks: list[Any]) -> bool:
    """Whether the blocks say the same. MCP asks servers to repeat structured content as text."""
    values = [structured]
    if isinstance(structured, dict) and len(structured) == 1:  # SDKs wrap a bare value, as in {"result": 5}.
        values += structured.values()
    forms = [_forms(block) for block in blocks]
    for value in values:
        if any(value in each for each in forms):
            return True
        if isinstance(value, list) and 0 < len(value) == len(forms) and all(map(list.__contains__, forms, value)):
            return True  # SDKs make one block of each item in a list.
    return False


def _forms(block: Any) -> list[Any]:
    """The values that a block may stand for: itself, its text, and that text read as JSON."""
    forms = [block]
    if isinstance(block, dict) and isinstance(text := block.get("text"), str):
        forms.append(text)
        with suppress(ValueError, RecursionError):
            forms.append(json.loads(text))
    return forms


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _without(value: Any, said: set[str]) -> Any:
    if isinstance(value, dict):
        return {key: _without(each, said) for key, each in value.items()}
    if isinstance(value, list):
        return [_without(each, said) for each in value]
    return _REPEATED if isinstance(value, str) and value in said else value
