"""What a command would read and change, in the terms by which the file tools are judged."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase

from bridge.permissions import places
from bridge.permissions.labels import brief
from bridge.permissions.ruling import Rule
from bridge.permissions.shell.analysis import analyse
from bridge.permissions.shell.parts import Part, Reading, Site
from bridge.permissions.situation import Situation
from bridge.sandbox.view import USERS_OWN
from bridge.workspace.paths import Place, is_below, parents

_MAX_SEARCHED_FOLDERS = 200


class Effects:
    """Owns one command's analysis, for one view of the disk: the sandbox's, or the machine's own.

    Each reason that it gives completes the sentence "The command needs approval because …".
    """

    def __init__(self, command: str, situation: Situation) -> None:
        analysis = analyse(command, situation)
        self.parts = analysis.parts
        self.opaque = analysis.opaque
        self.may_linger = analysis.may_linger
        self._situation = situation
        self._bounds = situation.bounds
        self.only_reads = not self.opaque and not any(map(self.does_more, self.parts))
        self.writes_nothing = self.only_reads and not any(part.writes for part in self.parts)

    def rejected_file(self) -> Rule | None:
        situation = self._situation
        for part in self.parts:
            asking = self.readings_that_ask(part, confined=situation.has_sandbox)
            rejections = [places.reading_rejection(reading.file, situation) for reading in asking]
            rejections += [places.change_rejection(file, situation) for file in part.writes]
            if rejection := next(filter(None, rejections), None):
                return rejection
        return None

    def reads_freely(self, *, confined: bool) -> bool:
        return self.only_reads and not any(self.readings_that_ask(part, confined=confined) for part in self.parts)

    def scratch_files_exist(self) -> bool:
        """Whether all that it reads in the scratch folder is there."""
        paths = (reading.file.real for part in self.parts for reading in part.readings)
        return all(self._situation.disk.exists(path) for path in paths if places.in_scratch(path, self._situation))

    def _read_files(self) -> list[Place]:
        return [reading.file for part in self.parts for reading in (*part.readings, *part.hidden_readings)]

    def names_a_secret(self) -> bool:
        return any(map(places.holds_secrets, self._read_files()))

    def reads_caches(self) -> bool:
        """Such a path may mean another file in the sandbox."""
        view = self._situation.view
        return view is not None and any(
            is_below(file.real, [USERS_OWN, *view.all_caches]) for file in self._read_files()
        )

    def reads_only_projects_caches(self) -> bool:
        """Whether the user's own caches have nothing of what it looks for there. Folders on the way do not count."""
        caches = self._situation.view.all_caches if self._situation.view else {}
        files = [file for file in self._read_files() if is_below(file.real, [*caches, *caches.values()])]
        on_the_way = {folder for file in files for folder in parents(file.spelled)}
        return bool(files) and all(is_below(f.real, caches.values()) for f in files if f.spelled not in on_the_way)

    def changes(self, part: Part) -> list[Place]:
        """What the part writes outside the scratch folder."""
        return [file for file in part.writes if places.kind_of_change(file, self._situation) != "scratch"]

    def does_more(self, part: Part) -> str:
        """Why the part is not known only to read. It is empty if the part is."""
        if part.does_more:
            return part.does_more
        return next((f"it writes {self._shown(file)}" for file in self.changes(part)), "")

    def _shown(self, file: Place) -> str:
        return brief(places.shown(file.real, self._bounds))

    def why_it_asks(self, reading: Reading) -> str:
        if places.holds_secrets(reading.file) or places.holds_token(reading.file, self._situation):
            return f"it reads {self._shown(reading.file)}, which may hold secrets"
        if places.is_freely_readable(reading.file, self._situation):
            return f"there is no telling what it finds below {self._shown(reading.file)}"
        return f"it reads {self._shown(reading.file)}, outside the workspace"

    def why_leave(self) -> str:
        """Why the command plainly cannot work in the sandbox. It is empty if the command may."""
        for part in self.parts:
            if part.leaves:
                return part.leaves
            for reading in self.readings_that_ask(part, confined=True):
                # A folder that is free to read is here only because it is too large to check. The sandbox suffices.
                is_free = places.is_freely_readable(reading.file, self._situation)
                if not is_free and not is_below(reading.file.real, places.OWN_IN_SANDBOX):
                    return self.why_it_asks(reading)
            for file in part.writes:
                kind = places.kind_of_change(file, self._situation)
                if kind not in ("scratch", "ordinary") and file.spelled not in places.STREAMS:
                    where = "lies outside the workspace" if kind == "outside" else "the sandbox protects"
                    return f"it changes {self._shown(file)}, which {where}"
        return ""

    def is_self_contained(self, part: Part) -> bool:
        """Whether the part runs no code that the model can change."""
        return not self.opaque and (part.is_self_contained or not part.does_more)

    def unheld_in_reach(self, asked_for: Sequence[str]) -> list[str]:
        """What no checkpoint holds, and the command says or plainly shows that it will change."""
        site, unheld = Site(self._bounds.workspace[0].real, self._situation), self._situation.unheld
        whole = [file.real for part in self.parts for file in part.removes]
        whole += (site.locate(path).real for path in asked_for)
        inside = [*whole, *(file.real for part in self.parts for file in part.writes)]
        return sorted(
            path for path in unheld if is_below(path, whole) or any(is_below(each, [path]) for each in inside)
        )

    def readings_that_ask(self, part: Part, *, confined: bool) -> list[Reading]:
        """What the part reads that `read` would ask about."""
        asking: dict[Reading, None] = {}
        waiting, searched = (
            list(dict.fromkeys([*part.readings, *(() if confined else part.hidden_readings)])),
            set[str](),
        )
        for reading in waiting:
            if not places.is_freely_readable(reading.file, self._situation):
                asking[reading] = None
            elif reading.search and reading.file.real not in searched:
                searched.add(reading.file.real)
                found = self._found_below(reading, confined) if len(searched) <= _MAX_SEARCHED_FOLDERS else None
                if found is None:
                    asking[reading] = None
                else:
                    waiting += found
        return list(asking)

    def _found_below(self, reading: Reading, confined: bool) -> list[Reading] | None:
        """The secrets and links that a search would come upon. The sandbox hides the secrets by itself."""
        search, folder = reading.search, reading.file.real
        assert search
        is_ours = places.in_workspace(folder, self._bounds) or is_below(folder, self._bounds.readable)
        if not confined and (places.holds_private(folder, self._bounds) or not is_ours):
            return None
        sees_secrets = search.opens_files and not confined
        if not sees_secrets and not search.follows_links:
            return []
        below = self._situation.found_below(folder)
        if below is None:
            return None
        site = Site(folder, self._situation)
        paths = list(below.secrets) if sees_secrets else []
        if search.follows_links:
            paths += below.links
        if search.skips_hidden:
            paths = [path for path in paths if not self._is_hidden(path, folder)]
        found = (site.reading(path, search) for path in paths)
        return [each for each in found if each.is_folder or search.opens(os.path.basename(each.file.spelled))]

    def _is_hidden(self, path: str, searched: str) -> bool:
        """ripgrep passes over a dot-file, unless an ignore file makes an exception for it, as in `!.env.test`."""
        while len(path) > len(searched):
            path, name = os.path.split(path)
            if name.startswith(".") and not any(fnmatchcase(name, each) for each in self._situation.unignored(path)):
                return True
        return False
