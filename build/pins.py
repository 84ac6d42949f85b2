"""The pins as each platform of a release sees them. Run it to check that each has a wheel for every pin."""

import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.requirements import Requirement

PINS = Path(__file__).with_name("requirements.txt")


def _linux(machine: str) -> tuple[str, str, list[str]]:
    """Releases are built on glibc 2.31, and pip does not work out the older tags itself."""
    tags = [f"manylinux_2_{minor}_{machine}" for minor in range(5, 32)]
    return "linux", machine, [*tags, f"manylinux2014_{machine}"]


# Each has its `sys_platform`, its `platform_machine` and the tags of its wheels.
PLATFORMS = {
    "linux-x86_64": _linux("x86_64"),
    "linux-aarch64": _linux("aarch64"),
    "macos-x86_64": ("darwin", "x86_64", ["macosx_15_0_x86_64"]),
    "macos-aarch64": ("darwin", "arm64", ["macosx_15_0_arm64"]),
    "windows-x86_64": ("win32", "AMD64", ["win_amd64"]),
}


def pip_arguments(platform: str) -> list[str]:
    """For the oldest Python that we take. The pins are named one by one, as pip judges markers by this machine."""
    system, machine, tags = PLATFORMS[platform]
    there = {"sys_platform": system, "platform_machine": machine, "python_version": "3.11"}
    pins = (Requirement(line) for line in PINS.read_text(encoding="utf-8").splitlines() if not line.startswith("#"))
    wanted = [f"{pin.name}{pin.specifier}" for pin in pins if not pin.marker or pin.marker.evaluate(there)]
    options = ["--python-version=3.11.0", "--only-binary=:all:", "--no-deps"]
    return [*options, *(f"--platform={tag}" for tag in tags), *wanted]


def _has_wheels(platform: str, folder: str) -> bool:
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", folder, *pip_arguments(platform)]
    works = subprocess.run(download, check=False).returncode == 0
    print(f"{platform}: {'every pin has a wheel' if works else 'FAILED'}", flush=True)
    return works


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(sum(not _has_wheels(platform, scratch) for platform in PLATFORMS))
