"""Which ports and socket files are listened on, and by whom. All of it blocks, though only for a moment."""

import os
import socket
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_OUR_PROGRAM = b"rpi-acp-bridge\n"
# Linux's numbers, from sys/socket.h, linux/netlink.h, sock_diag.h, inet_diag.h and unix_diag.h.
UNIX, NETLINK, SOCK_DIAG = 1, 16, 4
_BY_FAMILY, _REQUEST, _DUMP, _ERROR, _DONE, _LISTENING = 20, 0x1, 0x300, 2, 3, 1 << 10
_SHOW_FILE, _FILE = 0x2, 1
_UNIX_ROW = struct.Struct("=18xHI")  # The kind of its first attribute, and that attribute's first number.
_ROW = struct.Struct("=4x2s2x16s44xI")  # A socket's port, address and inode.
_REACHED_AS_LOCALHOST = {
    socket.AF_INET: {socket.inet_aton(each) + bytes(12) for each in ("0.0.0.0", "127.0.0.1")},
    socket.AF_INET6: {socket.inet_pton(socket.AF_INET6, each) for each in ("::", "::1", "::ffff:127.0.0.1")},
}
# By inode. Every session with a running command asks several times a second, and an answer may need all of /proc.
_is_a_bridges_socket: dict[int, bool] = {}
_finding_holders = threading.Lock()


def ask_kernel(channel: socket.socket, kind: int, flags: int, request: bytes) -> list[bytes]:
    """The messages with which netlink answers. A refusal gives none, or for a dump raises `OSError`."""
    channel.send(struct.pack("=IHH8x", 16 + len(request), kind, _REQUEST | flags) + request)
    messages: list[bytes] = []
    while True:
        data, at = channel.recv(65536), 0
        while at < len(data):
            length, answer = struct.unpack_from("=IH", data, at)
            if answer in (_ERROR, _DONE):
                if flags == _DUMP and (code := -struct.unpack_from("=i", data, at + 16)[0]):
                    raise OSError(code, "the kernel does not list its sockets")
                return messages
            messages.append(data[at + 16 : at + length])
            at += (length + 3) & ~3
        if flags != _DUMP:
            return messages


def _rows(table: socket.socket, family: int, flags: int, ends: bytes = bytes(36)) -> list[tuple[bytes, bytes, int]]:
    request = struct.pack("=BB2xI36s4xq", family, socket.IPPROTO_TCP, _LISTENING, ends, -1)
    return [_ROW.unpack_from(message) for message in ask_kernel(table, _BY_FAMILY, flags, request)]


def listening(table: socket.socket) -> dict[int, int]:
    """The port of each socket that `localhost` leads to, by inode. Reading /proc/net/tcp takes fifty times as long."""
    return {
        inode: int.from_bytes(port)
        for family, addresses in _REACHED_AS_LOCALHOST.items()
        for port, address, inode in _rows(table, family, _DUMP)
        if address in addresses
    }


def socket_files(table: socket.socket) -> set[int]:
    """The low 32 bits of the inode of each file that a Unix socket of that network is bound to."""
    request = struct.pack("=B3xi4xI8x", UNIX, -1, _SHOW_FILE)
    rows = (row.ljust(_UNIX_ROW.size) for row in ask_kernel(table, _BY_FAMILY, _DUMP, request))
    return {inode for kind, inode in map(_UNIX_ROW.unpack_from, rows) if kind == _FILE}


def other_end(table: socket.socket, accepted: socket.socket) -> int | None:
    """The inode of the socket that made this connection."""
    with suppress(OSError):
        ends = accepted.getpeername(), accepted.getsockname()
        addresses = (socket.inet_pton(accepted.family, end[0]) for end in ends)
        rows = _rows(table, accepted.family, 0, struct.pack("!HH16s16s", ends[0][1], ends[1][1], *addresses))
        return rows[0][2] if rows else None
    return None


def processes() -> Iterator[str]:
    """Their folders, the newest first."""
    return (f"/proc/{name}" for name in reversed(os.listdir("/proc")) if name.isdecimal())


def sockets_of(process: str) -> set[int]:
    inodes = set()
    for name in os.listdir(f"{process}/fd"):
        with suppress(OSError):
            if (target := os.readlink(f"{process}/fd/{name}")).startswith("socket:["):
                inodes.add(int(target[8:-1]))
    return inodes


def _held_by_bridges(inodes: set[int]) -> set[int]:
    held = inodes & sockets_of("/proc/self")
    for process in processes():
        if held == inodes:
            break
        with suppress(OSError):
            if Path(process, "comm").read_bytes() == _OUR_PROGRAM:
                held |= inodes & sockets_of(process)
    return held


def host_ports() -> tuple[set[int], set[int]]:
    """Linux only. The ports of the services on the host's loopback, and those of this bridge and of others."""
    with _finding_holders, socket.socket(NETLINK, socket.SOCK_RAW, SOCK_DIAG) as table:
        ports = listening(table)
        if new := ports.keys() - _is_a_bridges_socket.keys():
            held = _held_by_bridges(new)
            _is_a_bridges_socket.update({inode: inode in held for inode in new})
        for closed in _is_a_bridges_socket.keys() - ports.keys():
            del _is_a_bridges_socket[closed]
        bridges = {port for inode, port in ports.items() if _is_a_bridges_socket[inode]}
    return set(ports.values()) - bridges, bridges


def is_a_bridges(port: int) -> bool:
    """macOS can tell only of this process, and Windows of none."""
    if sys.platform == "linux":
        return port in host_ports()[1]
    return sys.platform != "win32" and port in own_ports()


def own_ports() -> set[int]:
    ports = set()
    for name in os.listdir("/dev/fd"):
        with suppress(OSError):
            borrowed = socket.socket(fileno=int(name))
            try:
                if borrowed.family in _REACHED_AS_LOCALHOST and borrowed.type == socket.SOCK_STREAM:
                    ports.add(borrowed.getsockname()[1])
            finally:
                borrowed.detach()
    return ports
