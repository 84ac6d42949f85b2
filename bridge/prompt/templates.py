"""Slash commands as text: telling one, and expanding templates and skills as rpi's terminal does."""

import re

_COMMAND = re.compile(r"\s*/(\S+)\s*")
# Quotes group only whole words, so `don't` and `print("x")` stay as they were typed.
_WORD = re.compile(r""""([^"]*+)"(?!\S)|'([^']*+)'(?!\S)|(\S+)""")
_PLACEHOLDER = re.compile(r"\$(\d{1,9})|\$\{@:(\d{1,9})(?::(\d{1,9}))?\}|\$ARGUMENTS|\$@")


def split_command(text: str) -> tuple[str, str] | None:
    found = _COMMAND.match(text)
    return (found[1], text[found.end() :].rstrip()) if found else None


def split_words(text: str) -> list[str]:
    return ["".join(groups) for groups in _WORD.findall(text)]


def expand_template(body: str, arguments: str) -> str:
    words = split_words(arguments)

    def value(found: re.Match[str]) -> str:
        if found[1]:
            return "".join(words[int(found[1]) - 1 : int(found[1])]) if int(found[1]) else ""
        if not found[2]:  # All of them, with the line breaks and indentation of pasted code.
            return _WORD.sub(lambda word: "".join(word.groups("")), arguments)
        start = max(int(found[2]) - 1, 0)
        return " ".join(words[start : start + int(found[3]) if found[3] else None])

    text, count = _PLACEHOLDER.subn(value, body)  # In one pass, so that a `$1` in an argument stays text.
    return text if count or not arguments else f"{text}\n\n{arguments}"


def expand_skill(name: str, location: str, folder: str, body: str, instructions: str) -> str:
    skill = f'<skill name="{name}" location="{location}">\nReferences are relative to {folder}.\n\n{body}\n</skill>'
    return f"{skill}\n\n{instructions}" if instructions else skill
