"""How `read`, `write` and `edit` report a file that fails them."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from bridge.tools.tool import CallFailed

# rpi's names for these errors.
_CODES = {
    errno.ENOENT: "not_found",
    errno.EACCES: "permission_denied",
    errno.EPERM: "permission_denied",
    errno.ENOTDIR: "not_directory",
}


@contextmanager
def failing_for(path: str) -> Iterator[None]:
    """Report the system's errors about `path` in rpi's words."""
    try:
        yield
    except OSError as error:
        code = _CODES.get(error.errno or 0, "unknown")
        raise CallFailed(f"{code}: {error.strerror} (os error {error.errno}) (path: {path})") from None


def no_such_file(path: str) -> str:
    return f"not_found: No such file or directory (os error 2) (path: {path})"
