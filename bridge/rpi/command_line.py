"""The command line that starts rpi."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bridge.config import Config
from bridge.host.files import write_atomically
from bridge.rpi.locate import find_rpi
from bridge.rpi.process import Rpi, open_rpi
from bridge.rpi.settings import Settings
from bridge.rpi_flags import has_flag


@dataclass(frozen=True)
class SystemPrompt:
    replace: str | None = None
    append: str | None = None


@asynccontextmanager
async def launch(config: Config, cwd: Path, args: Sequence[str]) -> AsyncIterator[Rpi]:
    # Ours come last, because the last value of a flag wins.
    argv = [*find_rpi(config).command, "--mode", "rpc", *config.rpi_args, *args]
    # Ours is the only gate: with the published one switched on too, each question would come twice.
    env = {name: value for name, value in config.env.items() if name != "RPI_PERMISSION_GATE"}
    async with open_rpi(argv, cwd, env) as rpi:
        yield rpi


def without_project_code(settings: Settings) -> list[str]:
    """`--no-approve` would drop AGENTS.md too. `--local-only` keeps it, but forgets the user's own folders."""
    args = ["--local-only"]
    if not has_flag(settings.config.rpi_args, "--local-only"):
        args += (f"--extensions-dir={folder}" for folder in settings.user_folders("extensions"))
        args += (f"--skill={folder}" for folder in settings.user_folders("skills"))
    return args


@contextmanager
def system_prompt_args(prompt: SystemPrompt, user_file: Path | None, scratch: Path) -> Iterator[list[str]]:
    """The texts go through files, so that none is taken for a flag or a file name, or is too long to pass.

    rpi reads them as it starts; they are removed when the block ends.
    """
    files = {scratch / "system-replace.tmp": prompt.replace, scratch / "system-append.tmp": prompt.append}
    replacing, appending = ([file] if text else [] for file, text in files.items())
    try:
        for file, text in files.items():
            if text:
                write_atomically(file, text.encode(errors="replace"))
        # Any `--append-system-prompt` displaces the user's own file, so it is named again.
        in_order = [*replacing, *([user_file] if user_file else []), *appending] if replacing or appending else []
        yield ["--system-prompt="] * len(replacing) + [f"--append-system-prompt={file}" for file in in_order]
    finally:
        for file in files:
            file.unlink(missing_ok=True)
