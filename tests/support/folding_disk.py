"""A folder that ignores case and Unicode form but keeps them, as a Mac's disk does. On Linux it is served by FUSE."""

import os
import subprocess
import sys
import tempfile
import unicodedata
from contextlib import contextmanager

from tests.support import tools
from tests.support.editor import eventually

_STATUS = ("st_mode", "st_ino", "st_nlink", "st_uid", "st_gid", "st_size")


@contextmanager
def folding(folder):
    """The folder must be empty. On macOS, it folds as it is."""
    if sys.platform != "linux":
        yield folder
        return
    env = os.environ | {"PYTHONPATH": str(tools.need(tools.FUSE))}
    with tempfile.TemporaryDirectory() as backing:
        server = subprocess.Popen([sys.executable, "-m", __name__, backing, folder], cwd=tools.ROOT, env=env)
        try:
            eventually(lambda: os.path.ismount(folder) or server.poll() is not None)
            assert os.path.ismount(folder), "A FUSE folder needs /dev/fuse and fusermount3."
            yield folder
        finally:
            subprocess.run(["fusermount3", "-uzq", folder], check=False)
            server.kill()
            server.wait()


def _key(name):
    return unicodedata.normalize("NFD", name).casefold()


class _Operations:
    """Each goes to the file in the backing folder whose name differs at most by case and form."""

    use_ns = True

    def __init__(self, backing):
        self._backing = backing

    def _find(self, path):
        found = self._backing
        for name in filter(None, path.split("/")):
            listed = os.listdir(found) if os.path.isdir(found) else []
            found = os.path.join(found, next((each for each in listed if _key(each) == _key(name)), name))
        return found

    def init_with_config(self, connection, config):
        """The kernel must remember nothing, since it takes two spellings for two files."""
        config.use_ino = config.hard_remove = True
        config.attr_timeout = config.entry_timeout = config.negative_timeout = 0

    def getattr(self, path, handle=None):
        status = os.lstat(self._find(path)) if path else os.fstat(handle)
        times = {f"st_{kind}time": getattr(status, f"st_{kind}time_ns") for kind in "amc"}
        return {field: getattr(status, field) for field in _STATUS} | times

    def statfs(self, path):
        status = os.statvfs(self._backing)
        return {field: getattr(status, field) for field in ("f_bsize", "f_frsize", "f_blocks", "f_bavail", "f_namemax")}

    def readdir(self, path, handle):
        return [".", "..", *((name, self.getattr(f"{path}/{name}"), 0) for name in os.listdir(self._find(path)))]

    def open(self, path, flags):
        return os.open(self._find(path), flags)

    def create(self, path, mode, flags):
        return os.open(self._find(path), os.O_RDWR | os.O_CREAT, mode)

    def read(self, path, size, offset, handle):
        return os.pread(handle, size, offset)

    def write(self, path, data, offset, handle):
        return os.pwrite(handle, data, offset)

    def release(self, path, handle):
        os.close(handle)

    def truncate(self, path, length, handle=None):
        os.truncate(self._find(path), length)

    def mkdir(self, path, mode):
        os.mkdir(self._find(path), mode)

    def rmdir(self, path):
        os.rmdir(self._find(path))

    def unlink(self, path):
        os.unlink(self._find(path))

    def chmod(self, path, mode):
        os.chmod(self._find(path), mode)

    def chown(self, path, user, group):
        os.lchown(self._find(path), user, group)

    def utimens(self, path, times=None):
        os.utime(self._find(path), follow_symlinks=False, **({"ns": times} if times else {}))

    def readlink(self, path):
        return os.readlink(self._find(path))

    def symlink(self, path, target):
        os.symlink(target, self._find(path))

    def link(self, path, existing):
        os.link(self._find(existing), self._find(path))

    def rename(self, old, new):
        """A file that is replaced keeps its spelling, but one that is renamed to itself gets the new one."""
        source, target = self._find(old), self._find(new)
        os.rename(source, os.path.join(os.path.dirname(target), os.path.basename(new)) if source == target else target)


if __name__ == "__main__":
    from mfusepy import FUSE

    FUSE(_Operations(sys.argv[1]), sys.argv[2], foreground=True, nothreads=True)
