"""The PyInstaller build. Start-up is mostly unpacking, so little is unpacked and nothing is compressed."""

import json
import os
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import anyio
from PyInstaller.archive.writers import ZlibArchiveWriter
from PyInstaller.building.api import EXE, PYZ
from PyInstaller.building.build_main import Analysis
from PyInstaller.config import CONF
from PyInstaller.utils.hooks import collect_submodules

HERE, SCRATCH = Path(CONF["specpath"]), Path(CONF["workpath"])
sys.path[:0] = [str(HERE), str(HERE.parent)]

import late_files  # noqa: E402
import linux_checks  # noqa: E402

from bridge.frozen.late import BASE_LIBRARY, PACKED_RPI  # noqa: E402

UNUSED = (
    "tkinter curses readline lzma bz2 unittest pydoc doctest pdb test setuptools pip pytest _pytest "
    "hypothesis mypy rich pygments markdown_it numpy trio uvloop psutil _testcapi _testinternalcapi "
    "PIL._avif PIL.AvifImagePlugin PIL._imagingft PIL._imagingcms PIL._imagingtk PIL.ImageQt PIL.ImageTk "
    "anyio._backends._trio anyio.pytest_plugin mcp.cli yaml._yaml"
).split()
# `hashlib` then uses Python's own hashes, and only MCP loads OpenSSL, which takes 4.5 MB. Some builds have none.
if find_spec("_sha1"):
    UNUSED.append("_hashlib")
# They import these at every start, for uses that we do not have.
NEEDLESS_HOOKS = {f"pyi_rth_{name}" for name in ("inspect", "pkgutil", "multiprocessing", "cryptography_openssl")}
# Every glibc system has its own, and an older copy of ours would shadow it.
FROM_THE_SYSTEM = ("libz.so", "libgcc_s.so", "libstdc++.so", "libuuid.so")
WITHOUT_DOCSTRINGS = {*sys.stdlib_module_names, "msgspec", "typing_extensions"}
ANYIO_INDEXES = ("anyio/__init__.py", "anyio/abc/__init__.py")

analysis = Analysis(
    [str(HERE / "frozen_main.py")],
    pathex=[str(HERE.parent)],
    datas=[(str(HERE.parent / "bridge" / "rpi" / "plugin.bin"), "bridge/rpi")],
    hiddenimports=[
        name for package in ("anyio", "mcp_types") for name in collect_submodules(package) if name not in UNUSED
    ],
    excludes=UNUSED,
    optimize=2,
)
binaries = [entry for entry in analysis.binaries if not entry[0].startswith(FROM_THE_SYSTEM)]
datas = list(analysis.datas)
plugin = [entry for entry in binaries + datas if entry[0].endswith("plugin.bin")]
rpi = [(PACKED_RPI, os.path.abspath(os.environ["PACK_RPI"]), "DATA")] if os.environ.get("PACK_RPI") else []
bundled = {"modules": sorted(name for name, _, _ in analysis.pure), "binaries": binaries}
(SCRATCH / "bundled.json").write_text(json.dumps(bundled), encoding="utf-8")

needs = {}
if sys.platform == "linux":
    binaries = [late_files.stripped(entry, SCRATCH) for entry in binaries if entry[2] != "SYMLINK"]
    linux_checks.record([source for _, source, _ in binaries + plugin + rpi], SCRATCH)
    binaries, needs = late_files.plan(binaries, late_files.EARLY)
elif sys.platform == "darwin":
    # Of the data, the links and the framework's own files belong with the libraries.
    layout = [entry for entry in datas if entry[2] == "SYMLINK" or ".framework/" in entry[0]]
    binaries, needs = late_files.plan_for_macos(binaries + layout)
    datas = [entry for entry in datas if entry not in layout]
if sys.platform != "win32":
    basics = [entry for entry in datas if entry[0] == BASE_LIBRARY]
    # All other data files belong to the MCP SDK and its dependencies. Whichever is imported first unpacks them.
    sdk_files = [entry for entry in datas if entry not in basics + plugin and entry[2] == "DATA"]
    needs |= dict.fromkeys({"mcp", *(re.split("[-/]", entry[0])[0] for entry in sdk_files)}, sdk_files)
    needs[PACKED_RPI], needs[BASE_LIBRARY] = rpi, basics
    datas = basics + plugin
else:
    datas += rpi

# anyio imports its parts on first use only if it can read these two sources.
datas += [(name, str(Path(anyio.__file__).parents[1] / name), "DATA") for name in ANYIO_INDEXES]

# Docstrings cost time and memory. Our own code keeps its asserts, and the MCP SDK's dependencies read docstrings.
# anyio keeps its own too, because a dataclass with no docstring takes longer to make one up.
modules = [
    (name, source, kind if name.partition(".")[0] in WITHOUT_DOCSTRINGS else "PYMODULE")
    for name, source, kind in analysis.pure
]

ZlibArchiveWriter._COMPRESSION_LEVEL = 0
EXE(
    PYZ(modules + late_files.as_modules(needs, SCRATCH)),
    [entry for entry in analysis.scripts if entry[0] not in NEEDLESS_HOOKS],
    binaries,
    datas,
    [("X utf8", None, "OPTION")],
    name="rpi-acp-bridge",
    cdict=dict.fromkeys(("BINARY", "DATA", "EXECUTABLE", "EXTENSION", "PYMODULE", "PYSOURCE", "PYZ"), False),
    upx=False,
)
