"""The network namespace that a session's confined commands share, and sockets that were made inside it."""

import array
import ctypes
import gc
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from anyio.to_thread import run_sync

from bridge.host.files import write_atomically
from bridge.network.destinations import LOCALHOST, as_address
from bridge.network.listeners import NETLINK, SOCK_DIAG, socket_files
from bridge.network.streams import make_room

SocketKind = tuple[int, int, int]  # A socket's family, type and protocol.
TCP4: SocketKind = socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP
TCP6: SocketKind = socket.AF_INET6, socket.SOCK_STREAM, socket.IPPROTO_TCP
UDP4: SocketKind = socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_UDP
TABLE: SocketKind = NETLINK, socket.SOCK_RAW, SOCK_DIAG
ROUTES: SocketKind = NETLINK, socket.SOCK_RAW, 0

DNS_ADDRESS = "127.0.0.1"  # Resolvers also use it where there is no resolv.conf to replace.
_LARGEST_BATCH = 100  # One message carries at most 253 descriptors.
_FORK_S = 10
_MAX_LOCAL_NAMES = 64  # A hosts file that blocks advertisements has thousands.


class Namespace:
    """Owns the namespace, which lasts as long as our descriptors do. Making one blocks, and raises `OSError`."""

    def __init__(self, bwrap: str, folder: Path) -> None:
        self.mounts, self.local_names = _resolver_files(folder)  # A command needs each file bound over its key.
        # bubblewrap can make a network but not join one.
        argv = [bwrap, *"--unshare-user --unshare-net --ro-bind / / /bin/sh -c".split(), "echo $$; read _"]
        pipe = subprocess.PIPE
        with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, cwd="/", env={}) as maker:
            assert maker.stdout
            if not (pid := maker.stdout.readline().strip()).isdigit():
                raise OSError(maker.communicate()[1].decode(errors="replace").strip() or "bwrap failed")
            self.descriptors = {kind: os.open(f"/proc/{int(pid)}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")}
        self.inode = os.fstat(self.descriptors["net"]).st_ino
        self._batches = {TCP4: 16, TCP6: 8, UDP4: 1, TABLE: 1, ROUTES: 1}
        self._stock: dict[SocketKind, list[socket.socket]] = {kind: [] for kind in self._batches}
        self._restocking = threading.Lock()
        self._unix_table: socket.socket | None = None

    @property
    def nsenter_options(self) -> list[str]:
        joined = (f"--{kind}=/proc/{os.getpid()}/fd/{descriptor}" for kind, descriptor in self.descriptors.items())
        return ["--preserve-credentials", *joined]

    async def take(self, kind: SocketKind) -> socket.socket:
        """A new socket inside. Raises `OSError`."""
        while not self._stock[kind]:
            await run_sync(self._restock, kind)
        return self._stock[kind].pop()

    def socket_files(self) -> set[int]:
        """The files of the Unix sockets that were made inside. It blocks, and raises `OSError`."""
        with self._restocking:
            if not self._unix_table and self.descriptors:
                self._unix_table = self._make([TABLE])[0]
            return socket_files(self._unix_table) if self._unix_table else set()

    def close(self) -> None:
        with self._restocking:
            for stock in self._stock.values():
                while stock:
                    stock.pop().close()
            while self.descriptors:
                os.close(self.descriptors.popitem()[1])
            table, self._unix_table = self._unix_table, None
            if table:
                table.close()

    def _restock(self, needed: SocketKind) -> None:
        with self._restocking:
            if self._stock[needed]:
                return
            if self._batches[needed] and self.descriptors:
                lacking = [kind for kind, size in self._batches.items() if not self._stock[kind] for _ in range(size)]
                made = self._make(lacking)
                for each in made:
                    self._stock[each.family, each.type, each.proto].append(each)
                if any((each.family, each.type, each.proto) == needed for each in made):
                    self._batches[needed] = min(2 * self._batches[needed], _LARGEST_BATCH)
                    return
                self._batches[needed] = 0  # Such as IPv6, in a kernel that has none.
            raise OSError("the sandbox's network has no such sockets")

    def _make(self, kinds: list[SocketKind]) -> list[socket.socket]:
        """Only a process with one thread can enter a user namespace.

        A fork takes a seventh of the time of starting ourselves again, and needs no executable, which an update may
        have replaced. The child takes no lock that another thread could have held.
        """
        if sys.platform != "linux":
            raise OSError("only Linux has namespaces")
        setns, numbers = ctypes.CDLL(None).setns, array.array("i")
        ours, theirs = socket.socketpair()
        with ours, theirs:
            make_room(theirs.fileno() + len(kinds))
            if not (child := os.fork()):
                try:
                    gc.disable()  # The garbage is the parent's to finalise.
                    if all(setns(descriptor, 0) == 0 for descriptor in self.descriptors.values()):
                        for kind in kinds:
                            with suppress(OSError):
                                numbers.append(socket.socket(*kind).detach())
                        theirs.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, numbers)])
                finally:
                    os._exit(0)
            theirs.close()
            try:
                ours.settimeout(_FORK_S)
                room = socket.CMSG_SPACE(numbers.itemsize * len(kinds))
                _, passed, _, _ = ours.recvmsg(1, room, socket.MSG_CMSG_CLOEXEC)
            except OSError:
                os.kill(child, signal.SIGKILL)
                raise
            finally:
                with suppress(ChildProcessError):
                    os.waitpid(child, 0)
        if not passed:
            raise OSError("no socket could be made in the sandbox's network")
        numbers.frombytes(passed[0][2])
        return [socket.socket(fileno=number) for number in numbers]


def _resolver_files(folder: Path) -> tuple[dict[str, str], list[str]]:
    """Files that send every look-up to our DNS, and the names of the loopback, which are not looked up."""
    local = {"127.0.0.1": [LOCALHOST], "::1": [LOCALHOST]}
    entries = (line.partition("#")[0].split() for line in _read("/etc/hosts").splitlines())
    pairs = ((entry[0], name) for entry in entries if entry and _is_loopback(entry[0]) for name in entry[1:])
    for (address, name), _ in zip(pairs, range(_MAX_LOCAL_NAMES), strict=False):
        local.setdefault(address, []).append(name)
    if not any(socket.gethostname() in names for names in local.values()):  # Java and others look it up.
        local["127.0.0.1"].append(socket.gethostname())
    texts = {
        "/etc/resolv.conf": f"nameserver {DNS_ADDRESS}\n",
        "/etc/hosts": "".join(f"{address} {' '.join(dict.fromkeys(names))}\n" for address, names in local.items()),
        "/etc/nsswitch.conf": re.sub(r"(?m)^(\s*hosts:\s*).*", r"\1files dns", _read("/etc/nsswitch.conf")),
    }
    mounts = {}
    for path, text in texts.items():
        if os.path.exists(path) and text != _read(path):
            write_atomically(ours := folder / os.path.basename(path), text.encode(errors="surrogateescape"))
            mounts[_end_of_links(path)] = str(ours)
    return mounts, list(dict.fromkeys(name for names in local.values() for name in names))


def _is_loopback(text: str) -> bool:
    return text.startswith(("127.", "::1")) and bool((address := as_address(text)) and address.is_loopback)


def _read(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text("utf-8-sig", "surrogateescape")
    return ""


def _end_of_links(path: str) -> str:
    """resolv.conf is often a link into /run, which a command does not see. The file must appear where it points."""
    while path.startswith("/etc/") and os.path.islink(path):
        path = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
    return path
