"""Choosing this system's sandbox program."""

import os
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial

from bridge.host.programs import first_program, path_folders
from bridge.sandbox.backend import Backend, NoSandbox
from bridge.sandbox.bubblewrap import Bubblewrap
from bridge.sandbox.remedies import LinuxSystem
from bridge.sandbox.seatbelt import SANDBOX_EXEC, Seatbelt
from bridge.workspace.links import links_in
from bridge.workspace.paths import is_below

_ON_MACOS = "sandbox-exec cannot run inside another sandbox, so check that the editor was not started in one."


@dataclass(frozen=True)
class Programs:
    paths: tuple[str, ...]
    make: Callable[[str], Backend]  # Takes a private folder.
    remedy: Callable[[str], str]  # Takes the cause for which the self-test failed.


def _find(name: str, package: str, env: Mapping[str, str], roots: Collection[str]) -> str:
    """A program that a confined command could have put there, or linked to, would confine nothing."""
    candidates = (os.path.join(os.path.normpath(folder), name) for folder in path_folders(env))
    found = first_program(
        path
        for path in candidates
        if not any(is_below(step, roots) for step in (os.path.realpath(path), *links_in(path)))
    )
    if not found:
        raise NoSandbox(
            f"The sandbox needs `{name}`, and PATH has none outside the workspace. "
            f"{LinuxSystem().how_to_install(package)}"
        )
    return os.path.join(os.path.realpath(os.path.dirname(found)), name)


def choose(env: Mapping[str, str], roots: Collection[str]) -> Programs:
    """Raises `NoSandbox`. The roots have no links in them."""
    if sys.platform == "linux":
        bwrap, nsenter = _find("bwrap", "bubblewrap", env, roots), _find("nsenter", "util-linux", env, roots)
        remedy = partial(LinuxSystem().how_to_mend, bwrap=bwrap)
        return Programs((bwrap, nsenter), lambda folder: Bubblewrap(bwrap, nsenter, folder), remedy)
    if sys.platform == "darwin":
        return Programs((SANDBOX_EXEC,), partial(Seatbelt, env), lambda cause: _ON_MACOS)
    raise NoSandbox("There is a sandbox only on Linux and macOS. On Windows, open the project in WSL 2 to have one.")
