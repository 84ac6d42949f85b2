"""Finding a program by its name. On Windows, `shutil.which` would first try the current folder, which is a project."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

_SCRIPTS = (".cmd", ".bat")
_CMD_OPERATORS = frozenset('&|<>^%!"\r\n')
# The script that Node runs, in the batch files that come with npm, and in those that npm writes for a package.
_NPM_ITSELF = r'(?m)^SET "NP[MX]_CLI_JS=%~dp0\\(node_modules\\npm\\bin\\np[mx]-cli\.js)"$'
_NPM_SHIM = r'(?m)SET "_prog=node"\n.*\n\)\n\n.* & "%_prog%" +"%dp0%\\([^"%]+)" %\*$'


def as_the_system_reads(env: Mapping[str, str]) -> Mapping[str, str]:
    """To Windows, `Path` and `PATH` are one variable. The later one wins."""
    return {name.upper(): value for name, value in env.items()} if sys.platform == "win32" else env


def path_folders(env: Mapping[str, str]) -> list[str]:
    """PATH without its relative folders, which would find the project's own programs."""
    folders = as_the_system_reads(env).get("PATH", os.defpath).split(os.pathsep)
    return list(filter(os.path.isabs, folders))


def first_program(candidates: Iterable[str]) -> str | None:
    return next((path for path in candidates if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def find_program(name: str, folders: Iterable[str]) -> str | None:
    """An absolute `name` needs no folder, but on Windows it may still lack its ending."""
    endings: Sequence[str] = [""]
    if sys.platform == "win32":  # npm puts a shell script named `npx` beside `npx.cmd`.
        runnable = (".com", ".exe", ".bat", ".cmd")
        endings = [""] if name.lower().endswith(runnable) else runnable
    places = [""] if os.path.isabs(name) else folders
    return first_program(os.path.join(folder, name + ending) for folder in places for ending in endings)


def windows_command(argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> list[str]:
    """The words with which Windows runs `argv` and nothing else. Raises `OSError` if there are none. It blocks.

    cmd.exe runs batch files, and would take `&` or `%` in an argument for its own. No quoting is safe for every file.
    """
    name, *arguments = argv
    program = find_program(os.path.normpath(cwd / name) if os.path.dirname(name) else name, path_folders(env))
    if not program:
        raise FileNotFoundError(f"{name} was not found")
    if not program.lower().endswith(_SCRIPTS) or _CMD_OPERATORS.isdisjoint(program + "".join(arguments)):
        return [program, *arguments]
    folder, text = os.path.dirname(program), Path(program).read_text(encoding="utf-8", errors="replace")
    script = re.search(_NPM_ITSELF, text) or re.search(_NPM_SHIM, text)
    if script and (node := find_program("node.exe", [folder, *path_folders(env)])):
        return [node, os.path.normpath(os.path.join(folder, script[1])), *arguments]
    raise OSError(
        f'{program} is a batch file, and cmd.exe would take any of & | < > ^ % ! " in its path or its arguments for '
        "a command of its own. Name the program that the file starts, or pass the value in a variable"
    )
