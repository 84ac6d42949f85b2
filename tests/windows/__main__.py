"""`python -m tests.windows [--source] [PYTEST ARGUMENTS]` freezes the Windows executable and tests it, under Wine.

pytest runs under Wine too, so that pipes and kills are Windows' own. `--source` tests the source, without freezing.
"""

import os
import shutil
import subprocess
import sys
import threading

from tests.support import tools
from tests.windows import setup

# The plugin's file has one name on every system, so the work is done in a copy of the checkout.
COPY = setup.DRIVE / "checkout"
_NOT_COPIED = shutil.ignore_patterns(
    ".git", ".venv", ".task", ".hypothesis", ".*_cache", "dist", "__pycache__", "target", "plugin.bin"
)


def _copy_checkout():
    shutil.rmtree(COPY, ignore_errors=True)
    shutil.copytree(tools.ROOT, COPY, ignore=_NOT_COPIED)
    manifest = tools.ROOT / "bridge" / "rpi" / "plugin" / "Cargo.toml"
    build = ["build", "--quiet", "--release", "--manifest-path", manifest, *setup.CARGO_FLAGS]
    tools.run("cargo", *build, env=setup.cargo_environment())
    shutil.copyfile(setup.BUILT / "plugin.dll", COPY / "bridge" / "rpi" / "plugin.bin")


def _python(*args, **variables):
    """Through a pipe, because Python under Wine cannot write to every kind of file that our stdout may be."""
    env = setup.wine_environment() | {"PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1", **variables}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = subprocess.Popen(["wine", r"C:\Python\python.exe", *args], cwd=COPY, env=env, **pipes)
    # In a thread, because a program that a failed test has left would keep the pipe open.
    relay = threading.Thread(target=_show, args=[process.stdout], daemon=True)
    relay.start()
    status = process.wait()
    relay.join(2)
    return status


def _show(output):
    while data := os.read(output.fileno(), 65536):
        os.write(1, data.replace(b"\r\n", b"\n"))


def main(args):
    setup.install()
    _copy_checkout()
    with setup.wine_running():
        if args[:1] == ["--source"]:
            return _python("-m", "pytest", "--quiet", *args[1:])
        print("Freezing the Windows executable (two minutes)", flush=True)
        freeze = ["--noconfirm", "--workpath", r"C:\freeze", "build/freeze.spec"]
        if status := _python("-m", "PyInstaller", *freeze, PYI_LOG_LEVEL="ERROR"):
            return status
        return _python("-m", "pytest", "--quiet", *args, RPI_ACP_TEST_EXECUTABLE=r"C:\checkout\dist\rpi-acp-bridge.exe")


sys.exit(main(sys.argv[1:]))
