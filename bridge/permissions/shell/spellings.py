"""Recognising a command however it is spelled. This serves rejections, so it leans towards finding one."""

import re
from collections.abc import Iterator

from bridge.permissions.shell.working_programs import ALIASES

_MAX_STARTS = 200
_MAX_WORDS = 20_000

# These take a command as text.
SHELLS = frozenset("sh bash zsh dash ksh fish eval watch ssh su env cmd powershell pwsh trap".split())
_RUNNERS = SHELLS | frozenset(
    "sudo doas xargs parallel find fd time timeout nice ionice nohup setsid stdbuf flock chroot unshare strace "
    "command builtin exec busybox npx bunx pnpx uvx pipx pnpm yarn wsl start winpty call".split()
)
# A launcher runs other programs only with one of these words, as in `uv run`.
_RUNNING_WORDS = frozenset("run exec x dlx -m foreach".split())
_LAUNCHERS = frozenset("python uv poetry pipenv pdm hatch bundle npm bun conda direnv mise coverage".split())
_MAX_OPAQUE_CHARS, _MAX_VALUES = 20_000, 20
_GIVEN = re.compile(r"""\b(\w{1,64})=('[^'\n]*+'|"[^"\n]*+"|[^\s;&|]*+)|\bfor (\w++) in ([^;\n]*+)""")
_USED = re.compile(r"\$\{?(\w++)\}?")
_SCRIPT_IN_DOCUMENT = re.compile(r"\b(?:ba|z|da|k)?sh\b[^\n<]{0,80}<<")
_BREAKS = re.compile(r"[;&|(){}`\n]")


def program_name(word: str) -> str:
    """`/usr/bin/python3.11` and `Python.exe` are both `python`."""
    name = re.sub(r"\.(?:exe|cmd|bat|com|ps1)$", "", word.replace("\\", "/").rpartition("/")[2].casefold())
    versioned = re.fullmatch(r"(python|pip)[\d.]*|py", name)
    return (versioned[1] or "python") if versioned else name


def runs_others(words: list[str]) -> bool:
    name = program_name(words[0])
    return name in _RUNNERS or (name in _LAUNCHERS and not _RUNNING_WORDS.isdisjoint(words[1:6]))


def spellings(words: list[str]) -> Iterator[list[str]]:
    """The command, and if its program runs others, each command that may be hidden in its arguments."""
    yield words
    if not runs_others(words):
        return
    yield from _tails(words)
    if not SHELLS.isdisjoint(map(program_name, words[:_MAX_STARTS])):
        yield from rough_spellings("\n".join(word for word in words if re.search(r"\s", word)))


def _tails(words: list[str]) -> Iterator[list[str]]:
    return (words[start : start + _MAX_STARTS] for start in range(1, min(len(words), _MAX_STARTS)))


def rough_spellings(text: str) -> Iterator[list[str]]:
    """For text that we cannot parse, or that is for another shell."""
    count = 0
    for piece in _BREAKS.split(re.sub(r"""\\\n|['"]""", "", text)):
        words = piece.split()
        while words and re.fullmatch(r"if|then|else|elif|while|until|do|!|\w+=.*", words[0]):
            words = words[1:_MAX_STARTS]
        if words:
            yield words
            if runs_others(words):
                yield from _tails(words)
        if (count := count + len(words)) > _MAX_WORDS:
            return


def spellings_with_values(text: str) -> Iterator[list[str]]:
    """For an opaque command: its here-documents may be scripts, and its variables may hold what it gives them."""
    values: dict[str, list[str]] = {}
    for assigned, value, looped, words in _GIVEN.findall(text[:_MAX_OPAQUE_CHARS]):
        values.setdefault(assigned or looped, []).extend([value.strip("'\"")] if assigned else words.split())
    if _SCRIPT_IN_DOCUMENT.search(text):
        yield from rough_spellings(text)
    for at in range(min(max(map(len, values.values()), default=0), _MAX_VALUES)):
        chosen = {name: given[at % len(given)][:_MAX_STARTS] for name, given in values.items() if given}
        using = (piece for piece in re.split(r"[;&|\n]", text[:_MAX_OPAQUE_CHARS]) if "$" in piece)
        yield from rough_spellings(_USED.sub(lambda used: chosen.get(used[1], used[0]), "\n".join(using)))  # noqa: B023


def canonical(name: str, word: str) -> str:
    """The full name of a program's subcommand, such as `install` for npm's `i`."""
    return ALIASES.get(f"{name} {word}", word)


def starts_with(words: list[str], prefix: list[str]) -> bool:
    """Whether it has the prefix's program and subcommands, with any flags among them."""
    name = program_name(prefix[0])
    if program_name(words[0]) != name:
        return False
    # We do not know which flags take a value, so the next subcommand may be in any of several places.
    starts = {1}
    for wanted in prefix[1:]:
        next_starts, last_after_flags, last_start = set(), 0, max(starts, default=0)
        for at in range(min(starts, default=len(words)), len(words)):
            if at in starts or at <= last_after_flags:
                if canonical(name, words[at]) == canonical(name, wanted):
                    next_starts.add(at + 1)
                elif words[at].startswith(("-", "+")):  # The next word may be this flag's value.
                    last_after_flags = max(last_after_flags, at + (1 if "=" in words[at] else 2))
            elif at > last_start:
                break
        starts = next_starts
    return bool(starts)
