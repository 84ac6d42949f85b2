"""Asking whether a project is trusted. `rpi/project.py` works out what that would give it."""

import os

from anyio.to_thread import run_sync

from bridge.config import Config
from bridge.editor.protocol import Editor, Topic
from bridge.markdown import code
from bridge.permissions.actions import LoadProjectCode
from bridge.permissions.permissions import Permissions
from bridge.rpi.project import Project, inspect_project
from bridge.workspace.paths import overlap


class Trust:
    """Owns the latest look at a session's project, and whether the user has been asked about it."""

    project: Project

    def __init__(self, config: Config, cwd: str, permissions: Permissions, editor: Editor) -> None:
        self._config = config
        self._cwd = cwd
        self._permissions = permissions
        self._editor = editor
        self._answer: bool | None = None
        self._asked = False

    @property
    def is_given(self) -> bool:
        return bool(self.project.trust(self._answer))

    async def look(self) -> None:
        """Read the project and the stored answer afresh."""

        def read() -> tuple[Project, list[bool]]:
            answers = [rule.allow for rule in self._permissions.rules.all() if rule.reach == "extensions"]
            project = inspect_project(self._config, self._cwd)
            if self._may_be_planted(project):
                project = inspect_project(self._config, self._cwd, held_back=True)
            return project, answers

        self.project, answers = await run_sync(read)
        self._answer = all(answers) if answers else None

    def _may_be_planted(self, project: Project) -> bool:
        """Whether a confined command may have made what rpi would load, and the user has yet to answer. It blocks."""
        root = str(project.settings.cwd)
        if not os.path.lexists(folder := os.path.join(root, ".rpi")):
            return False
        from bridge.workspace.neighbours import Neighbours  # Most sessions open without these.
        from bridge.workspace.undecided import Undecided

        paths = [folder, *map(os.path.realpath, project.extension_folders)]
        in_place = [
            each.path for each in Undecided(self._config.undecided_folder, [root]).files() if not each.is_set_aside
        ]
        killed = Neighbours(self._config.reports_folder, [root]).killed_runs()
        return overlap(in_place, paths) or any(run.may_have_made(path) for run in killed for path in paths)

    async def settle(self) -> None:
        """Ask before a prompt, if need be. A session asks once, and only if the project has something more to offer."""
        await self.look()
        for problem in filter(None, [*self.project.problems, self._permissions.rules.problem]):
            self._editor.notice_once(problem)
        if self._asked or not self.project.should_ask(self._answer):
            return
        first, *more = self.project.needs_trust  # The gravest comes first.
        title = f"Trust this project? It brings {first}{', and more' if more else ''}."
        offers = "".join(f"\n- {offer}" for offer in self.project.needs_trust)
        body = f"{code(self._cwd)} brings:\n{offers}\n\nThe session also works without them."
        await self._permissions.check(LoadProjectCode(), Topic(title, body))
        self._asked = True
        await self.look()
