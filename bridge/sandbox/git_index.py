"""git's index as a confined command gets it.

To git, a tracked file that is covered by a mount has changed, and one that lies outside the view has been deleted. So
the first is marked as unchanged if it really is.
"""

import os
import stat
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from bridge.host.hashing import hex_digest

_ASSUME_UNCHANGED, _MORE_FLAGS = 0x80, 0x40


def _entries(index: bytes, digest_size: int) -> Iterator[tuple[int, bytes]]:
    """Where each entry's flags are, and its path. The format is in git's gitformat-index(5)."""
    version, count = struct.unpack_from(">II", index, 4)
    start, path = 12, b""
    for _ in range(count):
        flags = start + 40 + digest_size
        at = flags + (4 if index[flags] & _MORE_FLAGS else 2)
        kept = 0
        if version == 4:  # A path is the previous one, less some bytes, and then the rest.
            dropped = index[at] & 0x7F
            while index[at] & 0x80:
                at += 1
                dropped = (dropped + 1) << 7 | index[at] & 0x7F
            at, kept = at + 1, len(path) - dropped
        end = index.index(b"\0", at)
        path = path[:kept] + index[at:end]
        start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
        yield flags, path


def is_as_indexed(file: str, entry: bytes, written_ns: int) -> bool:
    """By its times and size, as git judges first, or else by its bytes. `written_ns` is the index's time."""
    fields, blob = struct.unpack_from(">10I", entry), entry[40:].hex()
    with suppress(OSError):
        status = os.lstat(file)
        now = (*divmod(status.st_ctime_ns, 10**9), *divmod(status.st_mtime_ns, 10**9), status.st_size)
        if now == (*fields[:4], fields[9]) and status.st_mtime_ns < written_ns:
            return True
        if stat.S_ISREG(status.st_mode) and (status.st_mode ^ fields[6]) & stat.S_IXUSR == 0:
            content = Path(file).read_bytes()
            return blob == hex_digest("sha1" if len(blob) == 40 else "sha256", b"blob %d\0%s" % (len(content), content))
    return False


def assume_unchanged(index: bytes, picks: Callable[[bytes, bytes], bool]) -> bytes:
    """A git index in which some files count as unchanged. A damaged one stays as it is.

    `picks` gets each file's name, and its entry up to the flags.
    """
    # With `index.skipHash`, the checksum is all zeros.
    long = index[-32:] == bytes(32) or index[-32:].hex() == hex_digest("sha256", index[:-32])
    algorithm, size = ("sha256", 32) if long else ("sha1", 20)
    changed = bytearray(index)
    try:
        for flags, path in _entries(index, size):
            if picks(path, index[flags - 40 - size : flags]):
                changed[flags] |= _ASSUME_UNCHANGED
    except (IndexError, ValueError, struct.error):
        return index
    if changed != index:
        changed[-size:] = bytes.fromhex(hex_digest(algorithm, bytes(changed[:-size])))
    return bytes(changed)
