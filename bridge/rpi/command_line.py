"""The command line that starts rpi."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import anyio.to_thread
from msgspec import Struct

from bridge.config import Config
from bridge.host.files import write_atomically
from bridge.rpi.settings import PROJECT_ONLY
from bridge.rpi_flags import has_flag

_APPEND = "--append-system-prompt"


class SystemPrompt(Struct, frozen=True):
    replace: str | None = None
    append: str | None = None


class Start(Struct, frozen=True):
    """What rpi is told of a project as it starts."""

    trusted: bool
    prompt: SystemPrompt
    base: str | None = None  # None keeps rpi's own prompt, with its list of tools.
    given: tuple[str, ...] = ()  # The user's own `--append-system-prompt` values.
    rest: str = ""
    flags: tuple[str, ...] = ()
    remark: str = ""  # For the user, if a project that they trust is not started as trusted.

    @classmethod
    def bare(cls, system_prompt: str, *, trusted: bool) -> "Start":
        """For one reply with no tools, history or project files. A trusted project's extension may be the provider."""
        flags = ("--no-session", "--no-tools", "--no-skills", "--no-context-files", "--no-prompt-templates")
        return cls(trusted, SystemPrompt(system_prompt), system_prompt, flags=flags)

    @asynccontextmanager
    async def arguments(self, scratch: Path) -> AsyncIterator[list[str]]:
        """The texts go through files, so that none is taken for a flag, is too long, or shows in `ps`.

        rpi must become ready within the block. The editor's text is then removed, because it is not ours to store.
        Other text stays, because rpi reads it again when an extension asks for a reload.
        """
        files = (scratch / "system-prompt.md", scratch / "instructions.md")
        try:
            yield await anyio.to_thread.run_sync(self._write, *files)
        finally:
            if self.prompt != SystemPrompt():
                with anyio.CancelScope(shield=True):
                    for file in files:
                        await anyio.Path(file).unlink(missing_ok=True)

    def _write(self, base_file: Path, rest_file: Path) -> list[str]:
        args = ["--approve" if self.trusted else "--no-approve", *self.flags]
        if self.base is not None:
            args += ["--system-prompt=", _appending(base_file, self.base)]
        args += (f"{_APPEND}={value}" for value in self.given)
        if self.rest:
            args.append(_appending(rest_file, self.rest))
        return args


def _appending(file: Path, text: str) -> str:
    write_atomically(file, text.encode(errors="replace"))
    return f"{_APPEND}={file}"


def rpi_arguments(config: Config, args: Sequence[str]) -> list[str]:
    """The user's flags with ours. The last value of a flag wins, so no rpi trusts a project unless `args` says so."""
    of_user = list(config.rpi_args)
    if has_flag(args, _APPEND):  # These add up in order, and `Start` has put the user's in their place.
        pairs = zip(["", *of_user], of_user, strict=False)
        of_user = [word for before, word in pairs if before != _APPEND and not has_flag([word], _APPEND)]
    if "--approve" not in args:  # These load a project's extensions in spite of `--no-approve`.
        of_user = ["--local-only" if has_flag([word], *PROJECT_ONLY) else word for word in of_user]
    return ["--mode", "rpc", *of_user, "--no-approve", *args]
