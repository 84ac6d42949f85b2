"""Getting bubblewrap for the tests. `python -m tests.support.sandbox` installs it; tests never do."""

import os
import shutil
import subprocess
import sys

from bridge.sandbox.remedies import LinuxSystem
from tests.support.tools import CACHE

_PREFIX = CACHE / "bubblewrap"


def path_with_bubblewrap():
    """PATH for a bridge under test. Ours comes last, so the system's own wins."""
    ours = [str(_PREFIX / "bin")] if (_PREFIX / "bin" / "bwrap").exists() else []
    return os.pathsep.join([os.environ["PATH"], *ours])


def _is_installed():
    return sys.platform != "linux" or shutil.which("bwrap", path=path_with_bubblewrap())


def install_bubblewrap():
    """Exits with the command to run if it cannot be installed from here. Only Linux needs it."""
    if not _is_installed() and os.geteuid() == 0 and shutil.which("apt-get"):
        print("Installing bubblewrap with apt", flush=True)
        subprocess.run(["apt-get", "update", "-qq"], check=False)
        subprocess.run(["apt-get", "install", "-qq", "-y", "bubblewrap"], check=False)
    if not _is_installed() and shutil.which("micromamba"):
        print(f"Installing bubblewrap from conda-forge into {_PREFIX}", flush=True)
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run(["micromamba", "create", "-q", "-y", "--prefix", _PREFIX, *channel, "bubblewrap"], check=False)
    if not _is_installed():
        sys.exit(f"The sandbox's tests need bubblewrap. {LinuxSystem().how_to_install('bubblewrap')}")


if __name__ == "__main__":
    install_bubblewrap()
