"""Confining a command on Linux: bubblewrap builds its view, inside a network namespace that the session shares."""

import os
import platform
import threading
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from anyio.abc import TaskGroup
from anyio.to_thread import run_sync
from msgspec.structs import replace

from bridge.host.bash import nameless_file
from bridge.host.tree import Launch
from bridge.network.doors import NamespaceNetwork
from bridge.network.namespace import Namespace
from bridge.network.network import Gatekeeper, Network
from bridge.sandbox.backend import NoSandbox
from bridge.sandbox.seccomp import MACHINES, seccomp_filter
from bridge.sandbox.sockets import users_sockets
from bridge.sandbox.stand_ins import StandIns
from bridge.sandbox.view import USERS_OWN, View
from bridge.workspace.paths import is_below

# No --new-session, as a command has a session of its own with no terminal, by which we find its processes.
# No --die-with-parent, as that would end a job when its shell exits.
_ISOLATION = "--unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try --cap-drop ALL".split()
_PINS = "/dev/.pins"
_STAND_IN_FOLDER = "the-sandbox-hides-what-this-folder-holds"
_MAX_ARGUMENTS = 8900  # bubblewrap takes 9000.


class Bubblewrap:
    # Not all of /, which has other people's homes, mounted disks, and the services' sockets and data.
    system_folders: tuple[str, ...] = tuple(
        "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /sys /snap /nix/store /gnu/store /run/current-system "
        "/var/lib/dpkg /var/cache/fontconfig /home/linuxbrew/.linuxbrew".split()
    )
    reach = "A job's ports open on the user's localhost."
    secrets = "it finds a one-line comment in place of their text"
    can_mount = True

    def __init__(self, bwrap: str, nsenter: str, folder: str) -> None:
        if platform.machine() not in MACHINES:
            raise NoSandbox(f"The sandbox needs an x86-64 or ARM64 processor, and this is {platform.machine()}.")
        self._bwrap = bwrap
        self._nsenter = nsenter
        self._stand_ins = StandIns(f"{folder}/stand-ins")
        self._folder = Path(folder)
        self._namespace: Namespace | None = None
        self._making = threading.Lock()

    def _shared_namespace(self) -> Namespace:
        with self._making:
            self._namespace = self._namespace or Namespace(self._bwrap, self._folder / "resolver")
            return self._namespace

    async def network(self, tasks: TaskGroup, gatekeeper: Gatekeeper, env: Mapping[str, str]) -> Network:
        return NamespaceNetwork(tasks, gatekeeper, env, await run_sync(self._shared_namespace))

    def users_sockets(self, found: Collection[str], shown: Collection[str]) -> list[str]:
        return users_sockets(found, shown, self._namespace.socket_files if self._namespace else set)

    def catch_up(self) -> None:
        self._stand_ins.catch_up()

    def wrap(self, launch: Launch, view: View, cleanup: ExitStack, opened: set[str]) -> Launch:
        namespace = self._shared_namespace()
        covered = [path for path in (*view.secret_files, *view.in_secret_folders) if path not in view.copies]
        stand_ins = cleanup.enter_context(self._stand_ins.standing_in(covered, opened))
        rules = seccomp_filter(platform.machine(), starts_programs=view.starts_programs)
        seccomp = cleanup.enter_context(nameless_file(rules)).fileno()
        options = [*_ISOLATION, "--seccomp", str(seccomp), *self._mounts(view, stand_ins), "--chdir", str(launch.cwd)]
        # A variable such as LD_PRELOAD must not reach the programs that build the sandbox, so they get none.
        for name, value in launch.env.items():
            options += ["--setenv", name, value]
        if len(options) > _MAX_ARGUMENTS:
            raise NoSandbox("The workspace has more guarded and secret files than bubblewrap can cover.")
        listed = cleanup.enter_context(nameless_file(b"".join(os.fsencode(word) + b"\0" for word in options))).fileno()
        argv = [self._nsenter, *namespace.nsenter_options, self._bwrap, "--args", str(listed), "--", *launch.argv]
        return replace(launch, argv=argv, env={}, inherited=(seccomp, listed))

    def _mounts(self, view: View, stand_ins: dict[str, str]) -> list[str]:
        shown = [*view.readable, *view.lent, *view.writable]
        # Later entries replace earlier ones for the same path.
        mounts = {"/proc": ["--proc"], "/dev": ["--dev"]}
        mounts |= {"/tmp": ["--bind", view.scratch]} if view.has_private_tmp else {}
        empty = {view.home, *_scaffolds(view, [view.home, view.scratch, *view.caches, *shown, *view.links])} - {
            "/",
            "/tmp",
            *shown,
        }
        mounts |= {path: ["--tmpfs"] for path in empty}
        mounts |= {
            path: ["--symlink", target]
            for path, target in view.links.items()
            if not is_below(path, shown)
            or (is_below(path, [view.home]) and not is_below(path, _inside(view.home, shown)))
        }
        mounts |= {path: ["--ro-bind-try", path] for path in (*view.readable, *view.lent)}
        mounts |= {root: ["--bind", root] for root in (*view.writable, view.scratch)}
        mounts |= {path: ["--ro-bind", path] for path in (*view.guarded, *view.unheld, *view.shown_secrets)}
        mounts |= {path: ["--tmpfs"] for path in view.secret_folders}
        mounts |= {f"{path}/{_STAND_IN_FOLDER}": ["--dir"] for path in view.secret_folders}
        mounts |= {path: ["--ro-bind", file] for path, file in (*view.copies.items(), *stand_ins.items())}
        if view.proxy_port:
            mounts |= {path: ["--ro-bind", file] for path, file in self._shared_namespace().mounts.items()}
        in_scratch = _inside(view.scratch, view.sockets)
        for path in (*view.sockets, *(f"/tmp{path.removeprefix(view.scratch)}" for path in in_scratch)):
            mounts[path] = ["--ro-bind", os.devnull]

        def placed(path: str) -> str:
            return USERS_OWN + path if is_below(path, view.caches) else path

        if view.caches:
            mounts = {placed(path): words for path, words in mounts.items()}
            mounts |= {path: ["--bind", ours] for path, ours in view.caches.items()}
        # Writing to an empty folder of ours would seem to work, and the file would be lost.
        sealed = [word for path in ("/", *empty, *view.secret_folders) for word in ("--remount-ro", placed(path))]
        # bubblewrap reads the whole table of mounts at each bind, so the many pins come last.
        return [word for path in sorted(mounts) for word in (*mounts[path], path)] + sealed + _pins(view)

    def close(self) -> None:
        if self._namespace:
            self._namespace.close()
        self._stand_ins.close()


def _inside(folder: str, paths: Iterable[str]) -> list[str]:
    return [path for path in paths if path.startswith(f"{folder}/")]


def _pins(view: View) -> list[str]:
    """The mounts that keep the view's pinned folders from being renamed or removed.

    Linux refuses that for a folder that is a mount point. But a mount on the folder's usual path would also stop files
    being moved and linked across it. So the mounts go on a second bind of the workspace, which is then hidden.
    """
    words, pinned = [], view.pinned
    for number, root in enumerate(view.writable):
        if folders := _inside(root, pinned):
            words += ["--bind", root, f"{_PINS}/{number}"]
            words += (word for folder in folders for word in ("--tmpfs", f"{_PINS}/{number}{folder[len(root) :]}"))
    return [*words, "--tmpfs", _PINS] if words else []


def _scaffolds(view: View, paths: list[str]) -> set[str]:
    """The entries of /tmp under which something is mounted.

    bubblewrap makes the folders on the way to a mount. In the private /tmp a command could replace those by links,
    so they are made in an empty file system instead.
    """
    if is_below("/tmp", [*view.readable, *view.writable]):
        return set()
    names = {path.split("/")[2] for path in _inside("/tmp", paths)}
    for name in names:
        if os.path.islink(planted := os.path.join(view.scratch, name)):
            os.unlink(planted)
    return {f"/tmp/{name}" for name in names} - {view.scratch, *view.links}
