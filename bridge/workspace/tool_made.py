"""Folders that a tool makes again, so that no copy of them is needed. People also put things in `build` and `out`."""

import os
from collections.abc import Collection

from bridge.workspace.links import entries_in
from bridge.workspace.paths import is_below, parents

_NAMES = frozenset(
    "node_modules bower_components .pnpm-store .next .nuxt .svelte-kit .angular .turbo .parcel-cache .docusaurus "
    ".venv __pycache__ __pypackages__ site-packages .tox .nox .eggs .mypy_cache .pytest_cache .ruff_cache .hypothesis "
    ".gradle CMakeFiles DerivedData .dart_tool .zig-cache zig-cache .stack-work dist-newstyle elm-stuff".split()
)
PACKAGE_FOLDERS = ("node_modules", "site-packages")  # A key in a published package is a sample for its tests.
MARKS = ("CACHEDIR.TAG", "maven-status", "pyvenv.cfg")
# `python -m venv .` can be run in a folder of sources too.
_IN_VIRTUAL_ENVIRONMENT = frozenset(
    "pyvenv.cfg bin scripts include lib lib64 share etc man .gitignore .lock .ds_store cachedir.tag".split()
)


def has_tool_name(path: str) -> bool:
    return os.path.basename(path) in _NAMES


def has_mark(names: set[str]) -> bool:
    """For the names in a folder."""
    if "CACHEDIR.TAG" in names or "maven-status" in names:
        return True
    return "pyvenv.cfg" in names and _IN_VIRTUAL_ENVIRONMENT.issuperset(map(str.lower, names))


def lies_in_one(path: str, roots: Collection[str]) -> bool:
    """It blocks."""
    folders = (folder for folder in parents(path) if is_below(os.path.dirname(folder), roots))
    return any(has_tool_name(folder) or has_mark({entry.name for entry in entries_in(folder)}) for folder in folders)
