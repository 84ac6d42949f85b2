"""Which folders may be added to the workspace."""

import os
from collections.abc import Collection

from bridge.markdown import one_line
from bridge.permissions import places
from bridge.permissions.ruling import Offer, Rule
from bridge.permissions.situation import Situation
from bridge.workspace.guarded import is_guarded, is_secret_path, is_users_setting
from bridge.workspace.paths import Place, is_below, parents, relative_to


def why_not_added(folder: str, situation: Situation) -> str:
    """For a real path. It completes "That folder cannot be added, because …", and is empty if it can be."""
    bounds = situation.bounds
    if places.is_untouchable(folder, bounds) or not situation.disk.is_folder(folder):
        return "there is no such folder"
    if places.holds_private(folder, bounds) or is_below(folder, bounds.private):
        return "it would open your home folder, or rpi's credentials. Name a project's own folder"
    if is_secret_path(folder) or any(map(is_guarded, folder.split(os.sep))):
        return "it holds secrets, or settings that other programs run"
    if situation.view and (folder == "/tmp" or is_below(situation.view.scratch, [folder])):
        return "it holds the sandbox's temporary files. Name a project's own folder"
    return ""


def offer_for(files: Collection[Place], situation: Situation) -> Offer | None:
    """If the files, which lie outside the workspace, are all in one other repository."""
    projects = {_project_of(file, situation) for file in files}
    if len(projects) != 1 or not (project := projects.pop()) or why_not_added(project, situation):
        return None
    first_name = (relative_to(project, situation.bounds.home) or "").partition(os.sep)[0]
    if is_users_setting(first_name):
        return None
    details = f"If you add {one_line(project, 300)}, this project's threads treat its files like the project's own."
    label = f"Allow, and add “{one_line(os.path.basename(project), 30)}” to the workspace"
    return Offer(label, (Rule("workspace", project, allow=True),), details)


def _project_of(file: Place, situation: Situation) -> str | None:
    bounds = situation.bounds
    if places.holds_secrets(file) or places.is_untouchable(file.real, bounds) or places.in_workspace(file.real, bounds):
        return None
    folders = (file.real, *parents(file.real))
    return next((folder for folder in folders if situation.disk.exists(os.path.join(folder, ".git"))), None)
