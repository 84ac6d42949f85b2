"""What to run on this very Linux system, so that it has a sandbox."""

import os
import sys
from contextlib import suppress
from pathlib import Path

_INSTALL = {
    "debian ubuntu": "apt-get install {}",
    "fedora rhel": "dnf install {}",
    "arch": "pacman -S {}",
    "suse opensuse": "zypper install {}",
    "alpine": "apk add {}",
    "gentoo": "emerge {}",
    "void": "xbps-install {}",
}
_PROFILE = "bwrap-userns-restrict"
_PROFILED = "/usr/bin/bwrap"  # The only copy that the profile attaches to.
_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}
_UNMASK = {"Docker": "--security-opt systempaths=unconfined", "Podman": "--security-opt unmask=ALL"}
_NAMESPACES = {
    "Docker": "--security-opt seccomp=unconfined --security-opt apparmor=unconfined",
    "Podman": "--security-opt label=disable",
}
_LOOSENS = "In a dev container, that goes into `runArgs`. It also loosens the container's own walls."


class LinuxSystem:
    """Reads how the system is set up from the files below `root`."""

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root

    def how_to_install(self, package: str) -> str:
        if "nixos" in self._families():
            return f"Add `pkgs.{package}` to `environment.systemPackages`, and run `sudo nixos-rebuild switch`."
        if not (install := self._install(package)):
            return f"Install your system's `{package}` package."
        return _run([install, *self._load_profile()])

    def how_to_mend(self, cause: str, bwrap: str) -> str:
        """`cause` is why the self-test failed."""
        if "mount proc" in cause:
            options = " or ".join(f"`{_UNMASK[engine]}` in {engine}" for engine in self._engines() or _UNMASK)
            return (
                f"This container masks parts of /proc, so Linux refuses a new one. Start it with {options}. {_LOOSENS}"
            )
        for engine in self._engines():
            options = f"{_NAMESPACES[engine]} {_UNMASK[engine]}"
            return f"This container must allow namespaces and a new /proc. Start it with `{options}`. {_LOOSENS}"
        if off := [f"{name}={value}" for name, value in _SWITCHES.items() if self._setting(name) == "0"]:
            keep = _run([f"sysctl -w {' '.join(off)}"])
            return f"User namespaces are switched off. {keep} To keep that, put the setting in /etc/sysctl.d."
        if self._apparmor_restricts() and bwrap != _PROFILED:
            return f"AppArmor can let only {_PROFILED} make namespaces, so take {bwrap} off PATH. " + (
                self.how_to_install("bubblewrap")
            )
        if commands := self._load_profile():
            return f"AppArmor keeps bubblewrap from making namespaces. {_run(commands)}"
        return "It needs bubblewrap 0.5 or later, and unprivileged user namespaces."

    def _load_profile(self) -> list[str]:
        """Ubuntu 24.04 has it among the extras. Later releases load it themselves."""
        if not self._apparmor_restricts() or self._has(f"etc/apparmor.d/{_PROFILE}"):
            return []
        return [
            "apt-get install apparmor-profiles",
            f"cp /usr/share/apparmor/extra-profiles/{_PROFILE} /etc/apparmor.d/",
            f"apparmor_parser -r /etc/apparmor.d/{_PROFILE}",
        ]

    def _apparmor_restricts(self) -> bool:
        """A container shows its host's setting, but cannot load a profile."""
        return self._setting("kernel.apparmor_restrict_unprivileged_userns") == "1" and not self._engines()

    def _engines(self) -> list[str]:
        marks = {"Podman": "run/.containerenv", "Docker": ".dockerenv"}
        return [engine for engine, mark in marks.items() if self._has(mark)]

    def _install(self, package: str) -> str | None:
        commands = (_INSTALL[names] for family in self._families() for names in _INSTALL if family in names.split())
        return next((command.format(package) for command in commands), None)

    def _families(self) -> list[str]:
        fields = dict(line.partition("=")[::2] for line in self._read("etc/os-release").splitlines())
        return " ".join(fields.get(name, "").strip("\"'") for name in ("ID", "ID_LIKE")).split()

    def _setting(self, name: str) -> str:
        return self._read(f"proc/sys/{name.replace('.', '/')}").strip()

    def _has(self, path: str) -> bool:
        return os.path.exists(self._root / path)

    def _read(self, path: str) -> str:
        with suppress(OSError):
            return (self._root / path).read_text(encoding="utf-8", errors="replace")
        return ""


def _run(commands: list[str]) -> str:
    """As one line that can be pasted."""
    sudo = "" if sys.platform == "linux" and os.geteuid() == 0 else "sudo "
    return f"Run `{' && '.join(sudo + command for command in commands)}`."
