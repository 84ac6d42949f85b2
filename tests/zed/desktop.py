"""A screen, a keyboard and a mouse on a machine that has none, cut off from every network."""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
from pathlib import Path

from PIL import ImageGrab

SIZE = (1280, 900)

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def leave_the_network():
    """Moves this thread, and all that it starts from now on, to a network namespace that has only loopback."""
    user, group = os.geteuid(), os.getegid()
    namespaces = _CLONE_NEWNET if user == 0 else _CLONE_NEWNET | _CLONE_NEWUSER
    if ctypes.CDLL(None, use_errno=True).unshare(namespaces):
        reason = os.strerror(ctypes.get_errno())
        raise RuntimeError(f"No network namespace ({reason}). Run as root, or allow user namespaces and leave out -n.")
    if user != 0:
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            Path("/proc/self", name).write_text(text)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


class Desktop:
    """Owns an X server and its window manager."""

    def __init__(self, folder):
        folder.mkdir()
        self._env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"}
        self._log = folder / "log"
        self._processes = []

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            process.kill()
            process.communicate()

    def _start(self):
        # That leaves only an abstract socket, which belongs to our network namespace: two runs cannot meet.
        private = ["-nolisten", "tcp", "-nolisten", "unix", "-noreset"]
        # With the Composite extension, Zed's window stays black.
        screen = ["-screen", "0", f"{SIZE[0]}x{SIZE[1]}x24", "-extension", "Composite"]
        self.display = self._env["DISPLAY"] = ":" + self._spawn("Xvfb", "-displayfd", "1", *private, *screen)
        self._spawn("openbox", "--startup", "echo ready")

    def _spawn(self, *command):
        """Gives the line with which the program says that it is ready."""
        with self._log.open("ab") as log:
            self._processes.append(subprocess.Popen(command, env=self._env, stdout=subprocess.PIPE, stderr=log))
        line = self._processes[-1].stdout.readline().decode().strip()
        assert line, f"{command[0]} did not start: {self._log.read_text()}"
        return line

    def xdotool(self, *args, check=True):
        argv = ["xdotool", *map(str, args)]
        return subprocess.run(argv, env=self._env, capture_output=True, text=True, check=check).stdout.strip()

    def picture(self):
        return ImageGrab.grab(xdisplay=self.display)
