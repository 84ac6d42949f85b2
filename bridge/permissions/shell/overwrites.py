"""The existing files whose content a command plainly replaces, so that a checkpoint can keep them first."""

import os
import re

from bridge.permissions.shell.deletions import entry_at, operands_in, sources_and_destination
from bridge.permissions.shell.parts import Argument, Part, Site
from bridge.permissions.shell.spellings import program_name
from bridge.workspace.paths import Place

_MAX_COPIED = 1_000  # Files of one folder. With more, the whole folder that they are copied into is at stake.
IN_PLACE = re.compile(r"-[a-zE\d]*i|--in-place")


def add_overwrites(arguments: list[Argument], part: Part, site: Site) -> None:
    """For a command that fits no description."""
    name, rest = program_name(arguments[0].text), arguments[1:]
    words = [argument.text for argument in rest]
    if name in ("cp", "install", "rsync", "mv", "ln"):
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
    is_folder = site.is_folder(site.locate(destination.text))
    for source in (source.text for source in sources if source.may_be_path):
        paths = [destination.text]
        if is_folder:
            # With a slash at its end, rsync and BSD's `cp` take what is in the folder, and GNU's `cp` the folder.
            names = {os.path.basename(source), os.path.basename(source.rstrip("/"))}
            paths = [f"{destination.text}/{name}" for name in sorted(names)]
        for path in paths:
            if name in ("mv", "ln"):
                part.overwrite(entry_at(path, site), site)
            else:
                _add_copies(site.locate(source), path, part, site)


def _add_copies(source: Place, path: str, part: Part, site: Site) -> None:
    target = site.locate(path)
    if not site.is_folder(target):
        part.overwrite(target, site)
    elif site.is_folder(source):
        found = site.situation.found_below(source.real, ("*",))
        if found is None or len(found) > _MAX_COPIED:
            part.deletes.append(target)
            return
        for each in found:
            part.overwrite(site.locate(os.path.join(path, os.path.relpath(each, source.real))), site)
