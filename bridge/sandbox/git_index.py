"""git's index as a confined command gets it.

To git, a tracked file that is covered by a mount has changed, and one that lies outside the view has been deleted.
"""

import struct
from collections.abc import Callable, Iterator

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


def assume_unchanged(index: bytes, is_unseen: Callable[[bytes], bool]) -> bytes:
    """A git index in which the files that `is_unseen` picks count as unchanged. A damaged one stays as it is."""
    # With `index.skipHash`, the checksum is all zeros.
    long = index[-32:] == bytes(32) or index[-32:].hex() == hex_digest("sha256", index[:-32])
    algorithm, size = ("sha256", 32) if long else ("sha1", 20)
    changed = bytearray(index)
    try:
        for flags, path in _entries(index, size):
            if is_unseen(path):
                changed[flags] |= _ASSUME_UNCHANGED
    except (IndexError, ValueError, struct.error):
        return index
    if changed != index:
        changed[-size:] = bytes.fromhex(hex_digest(algorithm, bytes(changed[:-size])))
    return bytes(changed)
