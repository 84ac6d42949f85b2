"""Putting together the parts of a session that only a prompt needs. This is the one place that knows them all."""

from pathlib import Path
from typing import TYPE_CHECKING

from bridge.checkpoints.checkpoints import Checkpoints
from bridge.commands import built_in
from bridge.commands.command import SlashCommand
from bridge.commands.export import export_command
from bridge.commands.permission_rules import permissions_command
from bridge.commands.registry import Commands
from bridge.commands.undo import Undo
from bridge.mcp.sampler import Sampler
from bridge.rpi.client import RpiClient
from bridge.sandbox.sandbox import Sandbox
from bridge.session.call_path import ToolCalls
from bridge.session.external_tools import ExternalTools
from bridge.session.prompt_path import PromptPath
from bridge.session.queue import Turn
from bridge.session.relay import Relay
from bridge.tools.files import Files
from bridge.tools.jobs import Job
from bridge.tools.put_back import SetAsideFiles
from bridge.tools.shell import Shell
from bridge.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from bridge.session.session import Session


def assemble(session: "Session") -> PromptPath:
    editor, folder, thread, notes = session.editor, session.folder, session.thread, session.notes
    toolbox = session.permissions.safeguards = _toolbox(session)
    external = ExternalTools(editor, folder, session.tool_titles)
    calls = ToolCalls(editor, thread, session.permissions, toolbox, external, notes, folder)
    undo = Undo(editor, toolbox, session.workspace)
    commands = _commands(session, toolbox, undo)

    def open_relay(rpi: RpiClient, turn: Turn) -> Relay:
        return Relay(rpi, turn, editor, thread, calls, notes, folder, session.config.approval_wait_s)

    sampler = Sampler(session.config, session.permissions, session.trust, folder, thread.add_cost)
    session.mcp.sampler = lambda request: sampler.sample(request, session.supervisor.latest)
    session.mcp.offers_changed = lambda: session.tasks.start_soon(commands.announce)
    return PromptPath(
        editor=editor,
        folder=folder,
        thread=thread,
        supervisor=session.supervisor,
        trust=session.trust,
        permissions=session.permissions,
        options=session.options,
        notes=notes,
        mcp=session.mcp,
        external=external,
        toolbox=toolbox,
        commands=commands,
        undo=undo,
        open_relay=open_relay,
    )


def _toolbox(session: "Session") -> Toolbox:
    config, editor, folder = session.config, session.editor, session.folder

    def job_ended(job: Job) -> None:
        ended = f"Job {job.number} {job.status}."
        session.notes.add(f"{ended} Its output is in {job.output.log.path}. {job.why_protected}".rstrip())
        if job.why_protected:
            editor.notice(ended, job.why_protected)

    def open_checkpoints() -> Checkpoints:
        store, roots = config.checkpoint_store, session.setup.roots
        return Checkpoints(roots, folder.path, store, config.env, editor.notice, folder.began_in)

    proxy = session.trust.project.settings.http_proxy  # rpi gives this setting to its own commands in the same way.
    env = {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, **config.env} if proxy else config.env
    roots, hidden = [Path(root) for root in session.setup.roots], (config.agent_dir, config.session_dir)
    sandbox = Sandbox(env, roots, folder.path / ".sandbox", hidden, config.agent_dir / "acp" / "confined")
    set_aside = SetAsideFiles(sandbox, session.permissions, editor, session.workspace)
    files = Files(
        session.workspace,
        lambda: session.real_roots,
        lambda: editor.files if folder.record.editor_files else None,
        editor.client.habits,
        sandbox.real_path,
    )
    shell = Shell(
        Path(session.workspace.real_cwd),
        env,
        folder.path / "logs",
        session.tasks,
        on_job_end=job_ended,
        sandbox=sandbox,
        on_set_aside=set_aside.report,
    )
    return Toolbox(
        files=files,
        shell=shell,
        sandbox=sandbox,
        may_confine=not config.no_sandbox,
        set_aside=set_aside,
        open_checkpoints=open_checkpoints,
        command_prefix=lambda: session.trust.project.settings.shell_command_prefix,
        readable=lambda: session.permissions.folders().readable,
        tasks=session.tasks,
    )


def _commands(session: "Session", toolbox: Toolbox, undo: Undo) -> Commands:
    config, editor, folder = session.config, session.editor, session.folder
    ours = {
        "compact": built_in.compact_command(editor),
        "session": built_in.session_command(config, editor, folder, session.trust, lambda: session.thread.cost),
        "name": built_in.name_command(editor, folder),
        "export": export_command(config, editor, folder, session.workspace),
        "permissions": permissions_command(editor, session.permissions),
        "jobs": built_in.jobs_command(editor, toolbox.shell),
        "mcp": SlashCommand(
            "List MCP servers, or log in to one", "login NAME | logout NAME", lambda _, text: session.mcp.command(text)
        ),
        **undo.commands(),
    }
    return Commands(
        editor,
        ours,
        session.trust,
        rpi=lambda: session.supervisor.latest,
        mcp_prompts=lambda: session.mcp.prompts,
        approval_wait_s=config.approval_wait_s,
    )
