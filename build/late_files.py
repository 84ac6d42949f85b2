"""Hides large files from the launcher, which would unpack them at every start. See `bridge/frozen/late.py`."""

import hashlib
import os
import platform
import shutil
import subprocess
from collections.abc import Collection
from pathlib import Path

from PyInstaller.building.utils import process_collected_binary
from PyInstaller.depend.bindepend import get_imports, get_python_library_path

Entry = tuple[str, str, str]  # PyInstaller's: where it goes, where it is, and its kind.

PIECE_BYTES = 512 * 1024  # The allocator keeps the memory that a whole large file would pass through.
# What PyInstaller imports before any of our code runs. macOS gets no more at a start, since it scans each new library.
FOR_THE_LAUNCHER = frozenset({"zlib", "_struct"})
# On Linux the launcher unpacks faster than we do, so it also gets what every start imports.
# A module that is imported only later must not be listed: it could not be unpacked again after a temp cleaner's visit.
EARLY = FOR_THE_LAUNCHER | frozenset(
    "fcntl math _datetime _decimal _opcode _socket _typing _uuid msgspec._core _asyncio "
    "_contextvars _heapq _posixsubprocess _queue array binascii select termios".split()
)


def _module_name(destination: str) -> str:
    return destination.rpartition("lib-dynload/")[2].partition(".")[0].replace("/", ".")


def _closure(entry: Entry, libraries: dict[str, Entry]) -> list[Entry]:
    found = [entry]
    for each in found:
        names = (os.path.basename(name) for name, _ in get_imports(each[1]))
        found += [libraries[name] for name in names if name in libraries and libraries[name] not in found]
    return found


def stripped(entry: Entry, scratch: Path) -> Entry:
    """Only Python's own files: `strip` can break a library that a wheel's builder has patched."""
    destination, source, kind = entry
    if "lib-dynload" not in destination and not destination.startswith(("libpython", "msgspec/", "yaml/")):
        return entry
    copy = scratch / "stripped" / destination
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, copy)
    subprocess.run(["strip", "--strip-unneeded", copy], check=True)
    return destination, str(copy), kind


def plan(binaries: list[Entry], early_modules: Collection[str]) -> tuple[list[Entry], dict[str, list[Entry]]]:
    """The files to unpack at the start, and those that each late module needs."""
    libraries = {os.path.basename(entry[0]): entry for entry in binaries if entry[2] == "BINARY"}
    needs = {_module_name(entry[0]): _closure(entry, libraries) for entry in binaries if entry[2] == "EXTENSION"}
    python = libraries[os.path.basename(get_python_library_path())]
    early = {*_closure(python, libraries), *(entry for name in early_modules for entry in needs.get(name, ()))}
    late = {name: [entry for entry in entries if entry not in early] for name, entries in needs.items()}
    return sorted(early), {name: entries for name, entries in late.items() if entries}


def plan_for_macos(binaries: list[Entry]) -> tuple[list[Entry], dict[str, list[Entry]]]:
    """There PyInstaller makes each file look for its libraries by name in the top folder, which has links to them.

    We put the libraries themselves there, all but Python, whose framework keeps its shape. One that the launcher has
    loaded need not be found again.
    """
    python = os.path.basename(get_python_library_path())
    by_path = {entry[0]: entry for entry in binaries}
    framework = [entry for entry in binaries if entry[0] == python or entry[0].startswith(f"{python}.framework/")]
    flat = []
    for entry in sorted(set(binaries) - set(framework)):
        name, target = entry[0] if entry[2] == "EXTENSION" else os.path.basename(entry[0]), entry
        while target[2] == "SYMLINK":
            target = by_path[os.path.normpath(os.path.join(os.path.dirname(target[0]), target[1]))]
        flat.append((name, *target[1:]))
    early, needs = plan([*flat, *framework], FOR_THE_LAUNCHER)
    return sorted({*early, *framework}), {name: list(map(_relinked, entries)) for name, entries in needs.items()}


def _relinked(entry: Entry) -> Entry:
    """As PyInstaller does with the files that it knows of: one processor's code, with paths rewritten, and signed."""
    destination, source, kind = entry
    return destination, process_collected_binary(source, destination, target_arch=platform.machine()), kind


def as_modules(needs: dict[str, list[Entry]], scratch: Path) -> list[Entry]:
    folder = scratch / "late"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    files = sorted({entry for entries in needs.values() for entry in entries})
    holders: dict[Entry, list[str]] = {}
    build = hashlib.sha256()
    for number, entry in enumerate(files):
        data, holders[entry] = Path(entry[1]).read_bytes(), []
        build.update(data)
        for start in range(0, len(data), PIECE_BYTES):
            holders[entry].append(holder := f"_late_{number}_{start // PIECE_BYTES}")
            (folder / f"{holder}.py").write_text(f"DATA = {data[start : start + PIECE_BYTES]!r}\n", encoding="ascii")
    # A module's own file comes last, so that it never lies there without its libraries.
    index = {name: [(entry[0], holders[entry]) for entry in reversed(entries)] for name, entries in needs.items()}
    (folder / "_late_index.py").write_text(f"NEEDS = {index!r}\nBUILD = {build.hexdigest()[:16]!r}\n", encoding="utf-8")
    return [(file.stem, str(file), "PYMODULE") for file in sorted(folder.iterdir())]
