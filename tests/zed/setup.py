"""`python -m tests.zed.setup` installs real Zed, and what it needs to draw a window where there is no screen.

Zed comes from conda-forge, into the cache of `tests.support.tools` (2 GB). The rest are Debian's packages.
"""

import subprocess
import sys
from pathlib import Path
from shutil import which

from tests.support.tools import CACHE, install_debian_packages, install_from_conda_forge

VERSION = "0.226.4"
PREFIX = CACHE / f"zed-{VERSION}"
ZED = PREFIX / "lib" / "zed" / "zed-editor"
_COMPLETE = PREFIX / "complete"  # An installation that was interrupted may have the program, but not its libraries.


def software_gpu():
    """Lavapipe, which draws Vulkan on the processor."""
    return next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"), None)


def missing_packages():
    found = {
        "xvfb": which("Xvfb"),
        "xdotool": which("xdotool"),
        "openbox": which("openbox"),
        "mesa-vulkan-drivers": software_gpu(),
        "libvulkan1": any(Path("/usr/lib").glob("*/libvulkan.so.1")),
        "fonts-dejavu-core": any(Path("/usr/share/fonts").rglob("DejaVuSans.ttf")),
    }
    return [package for package, present in found.items() if not present]


def is_installed():
    return _COMPLETE.exists() and not missing_packages()


def _install_zed():
    print(f"Installing Zed {VERSION} into {PREFIX} (once; 2 GB)", flush=True)
    install_from_conda_forge(PREFIX, f"zed={VERSION}")
    _COMPLETE.touch()


def main():
    if sys.platform != "linux":
        sys.exit("The tests in real Zed need Linux: they use Xvfb and a network namespace.")
    try:
        if packages := missing_packages():
            install_debian_packages(packages)
        if not _COMPLETE.exists():
            _install_zed()
    except subprocess.CalledProcessError as error:
        sys.exit(f"This failed with status {error.returncode}: {' '.join(error.cmd)}")


if __name__ == "__main__":
    main()
