"""Putting together the parts of a session that only a prompt needs. This is the one place that knows them all."""

from typing import TYPE_CHECKING

from bridge.commands import built_in
from bridge.commands.command import SlashCommand
from bridge.commands.export import export_command
from bridge.commands.permission_rules import add_dir_command, permissions_command
from bridge.commands.registry import Commands
from bridge.commands.undo import Undo
from bridge.guidance.guide import Guide
from bridge.guidance.listing import listing
from bridge.mcp.sampler import Sampler
from bridge.session.prompt_path import PromptPath
from bridge.session.sub_agents import SubAgents
from bridge.worksite.worksite import Worksite

if TYPE_CHECKING:
    from bridge.session.session import Session


def assemble(session: "Session") -> PromptPath:
    config, editor, folder, agent, trust = session.config, session.editor, session.folder, session.agent, session.trust
    worksite = Worksite(
        config,
        folder,
        session.workspace,
        session.real_roots,
        editor,
        session.permissions,
        lambda: trust.project,
        session.tasks,
        lambda: (
            *config.rpi_args,
            *(text for server in session.setup.mcp_servers or () for text in server.addresses),
        ),
    )
    undo = Undo(editor, worksite, session.workspace)
    guide = Guide(trust, session.permissions, editor, worksite.roots)
    commands = _commands(session, worksite, undo, guide)
    sampler = Sampler(config, session.permissions, trust, folder, agent.thread.add_cost)
    session.mcp.sampler = lambda request: sampler.sample(request, session.supervisor.latest)
    session.mcp.offers_changed = lambda: session.tasks.start_soon(commands.announce)
    return PromptPath(
        editor=editor,
        agent=agent,
        supervisor=session.supervisor,
        sub_agents=SubAgents(config, agent, worksite, guide, trust, lambda: session.setup, session.tasks),
        guide=guide,
        trust=trust,
        permissions=session.permissions,
        options=session.options,
        mcp=session.mcp,
        worksite=worksite,
        commands=commands,
        undo=undo,
        approval_wait_s=config.approval_wait_s,
    )


def _commands(session: "Session", worksite: Worksite, undo: Undo, guide: Guide) -> Commands:
    config, editor, folder, thread = session.config, session.editor, session.folder, session.agent.thread
    ours = {
        "compact": built_in.compact_command(editor),
        "session": built_in.session_command(
            config,
            editor,
            folder,
            session.trust,
            lambda: thread.cost,
            lambda: listing(guide, session.trust, thread.memory, session.workspace),
        ),
        "name": built_in.name_command(editor, folder),
        "export": export_command(config, editor, folder, session.workspace),
        "permissions": permissions_command(editor, session.permissions, worksite),
        "add-dir": add_dir_command(editor, session.permissions, worksite),
        "jobs": built_in.jobs_command(editor, worksite.jobs),
        "mcp": SlashCommand(
            "List MCP servers, or log in to one", "login NAME | logout NAME", lambda _, text: session.mcp.command(text)
        ),
        **undo.commands(),
    }
    return Commands(
        editor,
        ours,
        session.trust,
        guide,
        rpi=lambda: session.supervisor.latest,
        mcp_prompts=lambda: session.mcp.prompts,
        approval_wait_s=config.approval_wait_s,
    )
