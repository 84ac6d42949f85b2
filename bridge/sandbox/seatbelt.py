"""Confining a command on macOS, with a Seatbelt profile for `sandbox-exec`."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack

from anyio.abc import TaskGroup
from msgspec.structs import replace

from bridge.host.tree import Launch
from bridge.network.network import Gatekeeper, Network
from bridge.sandbox.view import View

SANDBOX_EXEC = "/usr/bin/sandbox-exec"

# Not every sysctl, as kern.procargs2 gives other processes' variables. The one service looks up users and groups.
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem)
(allow system-socket (socket-domain AF_UNIX))
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.maxfilesperproc" "kern.maxproc" "kern.ngroups"
    "kern.secure_kernel" "kern.usrstack64" "kern.version" "sysctl.proc_translated" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/" "/dev/random" "/dev/urandom"))
(allow file-read* file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/dtracehelper") (subpath "/dev/fd"))
(allow network-bind network-inbound (local unix-socket (subpath (param "SCRATCH"))))
(allow network-outbound (remote unix-socket (subpath (param "SCRATCH"))))
"""


class Seatbelt:
    system_folders: tuple[str, ...] = tuple(
        "/usr /bin /sbin /etc /nix/store /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes "
        "/Library/Apple /Library/Developer /Library/Frameworks /Library/Java /Library/Perl /Library/Ruby "
        "/Library/Preferences/com.apple.dt.Xcode.plist /Applications/Xcode.app "
        "/var/select /var/db/timezone /var/db/dyld /var/db/xcode_select_link".split()
    )
    # macOS has one loopback for all, so allowing it would let a command reach every local service.
    reach = "Only clients that obey https_proxy get out. Nothing can listen on a port, or use sockets outside $TMPDIR."
    secrets = "a search that names one as denied is otherwise complete"
    can_mount = False

    def wrap(self, launch: Launch, view: View, cleanup: ExitStack, opened: set[str]) -> Launch:
        # Seatbelt cannot show a copy in a file's place. An index holds no secret, so it is shown as it is.
        hidden = [*view.secret_files, *view.secret_folders, *(p for p in view.copies if not p.endswith("/index"))]
        readable = [*view.readable, *view.lent, *view.copies.values()]
        # Where rules overlap the last one decides, so the deeper path comes later.
        rules = [
            (view.home, "deny file-read-data"),
            *((path, "allow file-read*") for path in readable),
            *((path, "allow file-read* file-read-data file-write*") for path in view.writable),
            *((path, "allow file-read-data") for path in readable),
            *((path, "deny file-write*") for path in (*view.guarded, *view.unheld, *view.shown_secrets)),
            *((path, "deny file-read-data file-write*") for path in hidden),
            *((path, "allow file-read* file-read-data file-write*") for path in (view.scratch, *view.caches)),
        ]
        rules.sort(key=lambda rule: rule[0])
        filters = [(path, rule, "subpath") for path, rule in rules]
        filters += [
            (path, "deny file-write-unlink", "literal")
            for path in (*view.pinned, *view.writable, view.scratch, *view.caches)
        ]
        # Paths go in as parameters, so that no name can be read as part of the profile.
        profile = "".join(f'({rule} ({kind} (param "P{at}")))\n' for at, (_, rule, kind) in enumerate(filters))
        profile += "" if view.starts_programs else "(deny process-fork)\n"
        if view.proxy_port:
            profile += f'(allow network-outbound (remote tcp "localhost:{view.proxy_port}"))\n'
        parameters = [f"-DP{at}={path}" for at, (path, _, _) in enumerate(filters)]
        parameters.append(f"-DSCRATCH={view.scratch}")
        return replace(launch, argv=[SANDBOX_EXEC, "-p", _BASE + profile, *parameters, "--", *launch.argv])

    async def network(self, tasks: TaskGroup, gatekeeper: Gatekeeper, env: Mapping[str, str]) -> Network:
        return Network(tasks, gatekeeper, env)

    def catch_up(self) -> None:
        """Opening a secret fails, and so shows in the output."""

    def users_sockets(self, found: Collection[str], shown: Collection[str]) -> list[str]:
        return []  # The profile allows none outside the scratch folder.

    def close(self) -> None:
        """Commands share nothing but their temporary folder."""
