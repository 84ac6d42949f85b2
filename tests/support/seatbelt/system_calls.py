"""Which of Seatbelt's operations each of Linux's system calls stands for."""

import ctypes
import os
import re
import socket
import struct

_HERE, _NO_FOLLOW, _THREAD = -100, 0x100, 0x10000  # AT_FDCWD, AT_SYMLINK_NOFOLLOW and CLONE_THREAD.
_PAGE, _MAX_LINKS = 4096, 40
# What Linux's programs need and a Mac's do not.
_LINUX_ONLY = re.compile(r"/(?:sys|proc|dev/(?:shm|pts|ptmx|tty))(?:/|$)")

# By their numbers on x86-64. An older call is given as the newer one that does the same.
CALLS = {
    2: lambda call, path, flags, *_: call.open(_HERE, path, flags),
    85: lambda call, path, *_: call.open(_HERE, path, os.O_CREAT | os.O_WRONLY),
    257: lambda call, folder, path, flags, *_: call.open(folder, path, flags),
    4: lambda call, path, *_: call.status(_HERE, path, 0),
    6: lambda call, path, *_: call.status(_HERE, path, _NO_FOLLOW),
    262: lambda call, folder, path, _, flags, *__: call.status(folder, path, flags),
    332: lambda call, folder, path, flags, *_: call.status(folder, path, flags),
    89: lambda call, path, *_: call.status(_HERE, path, _NO_FOLLOW),  # readlink
    267: lambda call, folder, path, *_: call.status(folder, path, _NO_FOLLOW),
    80: lambda call, path, *_: call.status(_HERE, path, 0),  # chdir
    21: lambda call, path, mode, *_: call.access(_HERE, path, mode),
    269: lambda call, folder, path, mode, *_: call.access(folder, path, mode),
    439: lambda call, folder, path, mode, *_: call.access(folder, path, mode),
    59: lambda call, path, *_: call.open(_HERE, path, os.O_RDONLY),  # execve
    76: lambda call, path, *_: call.open(_HERE, path, os.O_WRONLY),  # truncate
    90: lambda call, path, *_: call.change("file-write-mode", _HERE, path),
    268: lambda call, folder, path, *_: call.change("file-write-mode", folder, path),
    280: lambda call, folder, path, _, flags, *__: call.change("file-write-times", folder, path, flags),
    83: lambda call, path, *_: call.create(_HERE, path),  # mkdir
    258: lambda call, folder, path, *_: call.create(folder, path),
    259: lambda call, folder, path, *_: call.create(folder, path),  # mknodat
    88: lambda call, _, path, *__: call.create(_HERE, path),  # symlink
    266: lambda call, _, folder, path, *__: call.create(folder, path),
    84: lambda call, path, *_: call.remove(_HERE, path),  # rmdir
    87: lambda call, path, *_: call.remove(_HERE, path),
    263: lambda call, folder, path, *_: call.remove(folder, path),
    82: lambda call, old, new, *_: call.rename(_HERE, old, _HERE, new),
    264: lambda call, *args: call.rename(*args[:4]),
    316: lambda call, *args: call.rename(*args[:4]),
    86: lambda call, old, new, *_: call.link(_HERE, old, _HERE, new),
    265: lambda call, *args: call.link(*args[:4]),
    42: lambda call, _, address, size, *__: call.address("network-outbound", address, size),
    44: lambda call, *args: call.address("network-outbound", *args[4:]) if args[4] else [],  # sendto
    49: lambda call, _, address, size, *__: call.address("network-bind", address, size),
    62: lambda call, pid, *_: [("signal", call.whose(abs(ctypes.c_int(pid).value)))],
    56: lambda call, flags, *_: call.clone(flags),
    435: lambda call, options, *_: call.clone(struct.unpack("Q", call.memory(options, 8))[0]),
    57: lambda call, *_: call.clone(0),
    58: lambda call, *_: call.clone(0),
}


class Call:
    """One call by the thread `pid`. Each method gives the operations, with their subjects, that must be allowed."""

    def __init__(self, pid):
        self._pid = pid

    def memory(self, address, size):
        with open(f"/proc/{self._pid}/mem", "rb", 0) as memory:
            return os.pread(memory.fileno(), size, address)

    def _text(self, address):
        text = b""
        while address and b"\0" not in text:
            text += self.memory(at := address + len(text), _PAGE - at % _PAGE)
        return os.fsdecode(text.partition(b"\0")[0])

    def _walk(self, folder, path, *, follow):
        """Gives the links on the way, each of which must be readable. Returns the real path, or None if it is free."""
        folder = ctypes.c_int(folder).value
        if not path:  # The call is about a file that is open already.
            return None
        start = (
            "/" if path[0] == "/" else os.readlink(f"/proc/{self._pid}/{'cwd' if folder == _HERE else f'fd/{folder}'}")
        )
        real, ahead, links = start, [name for name in reversed(path.split("/")) if name], 0
        while ahead and links < _MAX_LINKS:
            real = os.path.normpath(os.path.join(real, ahead.pop()))
            if (pid := real.removeprefix("/proc/")).isdigit():
                yield "process-info-pidinfo", self.whose(int(pid))
            if real in ("/proc/self", "/proc/thread-self", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"):
                return None
            if (ahead or follow) and os.path.islink(real) and not _LINUX_ONLY.match(real):
                yield "file-read-metadata", real
                links, target = links + 1, os.readlink(real)
                real = "/" if target[0] == "/" else os.path.dirname(real)
                ahead += [name for name in reversed(target.split("/")) if name]
        return None if _LINUX_ONLY.match(real) else real

    def _find(self, folder, address, *, follow=True):
        """The same, but None also if there is no such file, since the call then fails by itself."""
        real = yield from self._walk(folder, self._text(address), follow=follow)
        return real if real and os.path.lexists(real) else None

    def open(self, folder, address, flags):
        real = yield from self._walk(folder, self._text(address), follow=not flags & os.O_NOFOLLOW)
        if real and not os.path.lexists(real):
            yield from _creating(real) if flags & os.O_CREAT else ()
        elif real and flags & os.O_PATH:
            yield "file-read-metadata", real
        elif real:
            if flags & os.O_ACCMODE != os.O_WRONLY:
                yield "file-read-data", real
            if flags & (os.O_ACCMODE | os.O_TRUNC):
                yield "file-write-data", real

    def status(self, folder, address, flags):
        return self.change("file-read-metadata", folder, address, flags)

    def change(self, operation, folder, address, flags=0):
        if real := (yield from self._find(folder, address, follow=not flags & _NO_FOLLOW)):
            yield operation, real

    def access(self, folder, address, mode):
        if real := (yield from self._find(folder, address)):
            yield "file-test-existence", real
            yield from [("file-read-data", real)] if mode & os.R_OK else ()
            yield from [("file-write-data", real)] if mode & os.W_OK else ()

    def create(self, folder, address):
        if real := (yield from self._walk(folder, self._text(address), follow=False)):
            yield from _creating(real)

    def remove(self, folder, address):
        return self.change("file-write-unlink", folder, address, _NO_FOLLOW)

    def rename(self, old_folder, old, new_folder, new):
        yield from self.remove(old_folder, old)
        yield from self.remove(new_folder, new)
        yield from self.create(new_folder, new)

    def link(self, old_folder, old, new_folder, new):
        """macOS gives no file a second name by which more could be done with it."""
        for operation in ("file-link", "file-read-data", "file-write-data"):
            yield from self.change(operation, old_folder, old, _NO_FOLLOW)
        yield from self.create(new_folder, new)

    def address(self, operation, address, size):
        data = self.memory(address, size)
        family, port = struct.unpack_from("=H", data)[0], int.from_bytes(data[2:4], "big")
        if family == socket.AF_UNIX:
            name = os.fsdecode(data[2:].partition(b"\0")[0])
            yield operation, (yield from self._walk(_HERE, name, follow=True)) or "an abstract socket"
        elif family in (socket.AF_INET, socket.AF_INET6):
            host = socket.inet_ntop(family, data[4:8] if family == socket.AF_INET else data[8:24])
            yield operation, f"{'localhost' if host in ('127.0.0.1', '::1', '::ffff:127.0.0.1') else host}:{port}"

    def clone(self, flags):
        return [] if flags & _THREAD else [("process-fork", "self")]

    def whose(self, pid):
        """The sandbox's processes are those that descend from ours, which adopts their orphans."""
        if pid in (0, self._pid):
            return "self"
        while pid > 1:
            with open(f"/proc/{pid}/stat", "rb") as status:
                if (pid := int(status.read().rpartition(b")")[2].split()[1])) == os.getpid():
                    return "same-sandbox"
        return "others"


def _creating(real):
    return [("file-write-create", real)] if os.path.isdir(os.path.dirname(real)) and not os.path.lexists(real) else []
