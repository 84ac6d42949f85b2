"""The existing files whose content a command plainly replaces, so that a checkpoint can keep them first."""

import os
import re

from bridge.permissions import places
from bridge.permissions.shell.deletions import entry_at, operands_in, sources_and_destination
from bridge.permissions.shell.parts import Argument, Part, Site
from bridge.permissions.shell.spellings import program_name
from bridge.workspace.paths import Place

_COPIERS = ("cp", "install", "rsync")
_MAX_COPIED = 1_000  # Files of one folder. With more, the whole folder that they are copied into is at stake.
IN_PLACE = re.compile(r"-[a-zE\d]*i|--in-place")


def add_overwrites(arguments: list[Argument], part: Part, site: Site) -> None:
    """For a command that fits no description."""
    name, rest = program_name(arguments[0].text), arguments[1:]
    words = [argument.text for argument in rest]
    if name in (*_COPIERS, "mv", "ln"):
        _add_destinations(name, rest, part, site)
    elif (
        name == "truncate"
        or (name == "tee" and {"-a", "--append"}.isdisjoint(words))
        or (name in ("sed", "perl") and any(map(IN_PLACE.match, words)))
    ):
        for operand in operands_in(rest):
            if operand.may_be_path:
                part.overwrite(site.locate(operand.text), site)


def _add_destinations(name: str, arguments: list[Argument], part: Part, site: Site) -> None:
    # To rsync, `-t` is a switch.
    sources, destination = sources_and_destination(operands_in(arguments) if name == "rsync" else arguments)
    if not destination.may_be_path:
        return
    if not site.is_folder(site.locate(destination.text)):
        _add_file(name, destination.text, part, site)
        return
    for source in (source.text for source in sources if source.may_be_path):
        # With a slash at its end, rsync and BSD's `cp` take what is in the folder, and GNU's `cp` the folder.
        for last in sorted({os.path.basename(source), os.path.basename(source.rstrip("/"))}):
            path = f"{destination.text}/{last}"
            if name in _COPIERS and site.is_folder(site.locate(path)):
                _add_folder(site.locate(source), site.locate(path), part, site)
            else:
                _add_file(name, path, part, site)


def _add_file(name: str, path: str, part: Part, site: Site) -> None:
    """A copy is written through a link, while `mv` and `ln` replace the link itself."""
    part.overwrite(site.locate(path) if name in _COPIERS else entry_at(path, site), site)


def _add_folder(source: Place, target: Place, part: Part, site: Site) -> None:
    if not site.is_folder(source) or not places.in_workspace(target.real, site.situation.bounds):
        return
    found = site.situation.found_below(source.real, ("*",))
    if found is None or len(found) > _MAX_COPIED:
        part.deletes.append(target)
        return
    for each in found:
        part.overwrite(site.locate(os.path.join(target.real, os.path.relpath(each, source.real))), site)
