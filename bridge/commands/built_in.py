"""The bridge's own slash commands about the session. Each function makes one command."""

from collections.abc import Callable
from pathlib import Path

from anyio.to_thread import run_sync
from msgspec.structs import replace

from bridge.commands.command import Runner, SlashCommand
from bridge.config import Config
from bridge.editor.protocol import Editor
from bridge.errors import BridgeError
from bridge.markdown import code, fenced, one_line
from bridge.permissions.trust import Trust
from bridge.rpi.transcripts import fit_to_fork
from bridge.store.folder import SessionFolder
from bridge.store.record import clean_title
from bridge.store.terminal import terminal_command
from bridge.worksite.jobs import Job


def compact_command(editor: Editor) -> SlashCommand:
    async def run(runner: Runner, instructions: str) -> None:
        if not await runner.compact(instructions):
            editor.say("Nothing to compact yet.")

    return SlashCommand("Summarise the conversation to free context", "instructions (optional)", run)


def session_command(
    config: Config,
    editor: Editor,
    folder: SessionFolder,
    trust: Trust,
    cost: Callable[[], float],
    loaded: Callable[[], str],
) -> SlashCommand:
    """`loaded` blocks, and gives a list in Markdown."""

    def locate() -> tuple[str, str]:
        saved, cwd = folder.saved(), str(trust.project.settings.cwd)
        approve = (trust.is_given or not trust.project.needs_trust) and not trust.project.way_to_secret()
        forkable = replace(saved, transcript=str(fit_to_fork(Path(saved.transcript), folder.path / ".terminal")))
        return saved.transcript, terminal_command(config, forkable, folder.record, cwd, approve=approve)

    async def run(runner: Runner, arguments: str) -> None:
        rpi = runner.rpi
        replies = [message.usage for message in await rpi.latest_messages() if message.role == "assistant"]
        transcript, command = await run_sync(locate)
        facts = {
            "Model": f"{code(rpi.model.key)}, thinking {rpi.state.thinking_level}",
            "Context": f"{rpi.state.context_used or 0:,} of {rpi.model.context_window:,} tokens",
            "Tokens in all": f"{sum(usage.total_tokens for usage in replies if usage):,}",
            "Cost": f"{cost():.4f} USD",
            "File": code(transcript),
        }
        lines = "\n".join(f"- **{name}:** {fact}" for name, fact in facts.items())
        lines += f"\n{await run_sync(loaded)}"
        editor.say(f"{lines}\n\nTo continue a copy of it in a terminal:\n\n{fenced(command)}")

    return SlashCommand("Show the model, the cost, what was loaded, and how to go on in a terminal", "", run)


def name_command(editor: Editor, folder: SessionFolder) -> SlashCommand:
    async def run(runner: Runner, title: str) -> None:
        if title:
            title = clean_title(title)
            await folder.save(title=title)
            editor.show_title(title)
        named = folder.record.title
        editor.say(f"This session is named {code(named)}." if named else "Give this session a name: `/name TITLE`.")

    return SlashCommand("Name this session", "title", run)


def jobs_command(editor: Editor, jobs: list[Job]) -> SlashCommand:
    async def run(runner: Runner, arguments: str) -> None:
        by_number = {str(job.number): job for job in jobs}
        match arguments.split():
            case ["stop", "all"]:
                stopping = jobs
            case ["stop", *numbers] if numbers and by_number.keys() >= set(numbers):
                stopping = [by_number[number] for number in numbers]
            case []:
                stopping = []
            case _:
                raise BridgeError("invalid_params", "Use /jobs, /jobs stop all, or /jobs stop NUMBER.")
        for job in stopping:
            await job.stop()
        lines = [
            f"- Job {job.number} {job.status}: {code(one_line(job.request.command, 200))}. "
            + "".join(f"It serves <{link}>. " for link in job.traffic.links)
            + f"Log: {code(str(job.output.log.path))}"
            for job in jobs
        ]
        editor.say("\n".join(lines) or "This session has no background jobs.")

    return SlashCommand("List or stop background jobs", "stop NUMBER | stop all", run)
