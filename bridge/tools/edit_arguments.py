"""The several shapes in which models send an `edit`'s replacements. rpi takes all of them."""

from contextlib import suppress

import msgspec

from bridge.tools.tool import Arguments


def replacements(arguments: Arguments) -> list[tuple[str, str]]:
    """The (old, new) pairs. There are none if any is malformed, since half an edit must not be made or shown."""
    edits = arguments.get("edits") or []
    if isinstance(edits, str):
        with suppress(ValueError, RecursionError):
            edits = msgspec.json.decode(edits)
    edits = edits if isinstance(edits, list) else [edits]
    if arguments.get("oldText") is not None or arguments.get("newText") is not None:
        edits = [*edits, arguments]
    pairs = []
    for edit in edits:
        match edit:
            case {"oldText": str(old), "newText": str(new)}:
                pairs.append((old, new))
            case _:
                return []
    return pairs
