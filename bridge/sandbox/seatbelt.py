"""Confining a command on macOS, with a Seatbelt profile for `sandbox-exec`."""

import os
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from anyio.abc import TaskGroup
from msgspec.structs import replace

from bridge.host.files import make_private_folder
from bridge.host.tree import Launch
from bridge.network.network import Gatekeeper, Network
from bridge.sandbox import xcode
from bridge.sandbox.seatbelt_profile import profile_for
from bridge.sandbox.view import View

SANDBOX_EXEC = "/usr/bin/sandbox-exec"

_SYSTEM_FOLDERS = (
    "/usr /bin /sbin /etc /nix/store /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes "
    "/Library/Apple /Library/Developer /Library/Frameworks /Library/Java /Library/Perl /Library/Ruby "
    "/Library/Preferences/com.apple.dt.Xcode.plist /var/select /var/db/timezone /var/db/dyld"
).split()
_DATA_IN_THEM = ("/usr/local/var",)  # Homebrew keeps the user's databases there on Intel Macs.


class Seatbelt:
    # macOS has one loopback for all, so allowing it would let a command reach every local service.
    reach = (
        "Only clients that obey https_proxy get out, and pip and go can check a certificate only with `hosts`. "
        "Nothing can listen on a port, or use sockets outside $TMPDIR. cargo, pnpm and Maven cannot add packages."
    )
    secrets = "it looks absent although its folder lists it, and git may take it for deleted"
    can_mount = False

    def __init__(self, env: Mapping[str, str], folder: str) -> None:
        self.system_folders = (*_SYSTEM_FOLDERS, *xcode.developer_folders(env))
        self._env = env
        self._folder = folder

    def wrap(self, launch: Launch, view: View, cleanup: ExitStack, opened: set[str]) -> Launch:
        opened.update(view.secret_files, view.secret_folders)  # Any of them may be, and we would not know.
        make_private_folder(Path(self._folder))
        own = os.path.realpath(cleanup.enter_context(TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True)))
        profile, paths = profile_for(view, _DATA_IN_THEM, [own])
        parameters = (f"-DP{number}={path}" for number, path in enumerate(paths))
        env = {**launch.env, xcode.CACHE: xcode.copy_cache(self._env, own)}
        return replace(launch, argv=[SANDBOX_EXEC, "-p", profile, *parameters, "--", *launch.argv], env=env)

    async def network(self, tasks: TaskGroup, gatekeeper: Gatekeeper, env: Mapping[str, str]) -> Network:
        return Network(tasks, gatekeeper, env)

    def catch_up(self) -> None:
        """Seatbelt does not tell what a command has tried to open."""

    def users_sockets(self, found: Collection[str], shown: Collection[str]) -> list[str]:
        return []  # The profile allows none outside the scratch folder.

    def close(self) -> None:
        """Commands share nothing but their temporary folder."""
