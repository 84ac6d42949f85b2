"""The system calls that namespaces leave open, as a seccomp filter in classic BPF. Pure."""

import errno
import struct
from typing import NamedTuple


class _Calls(NamedTuple):
    architecture: int
    socket: int
    refused: tuple[int, ...]
    clone: int
    forks: tuple[int, ...]  # The other calls that make a process, except for clone3.


# Refused: add_key, request_key and keyctl read the user's keyring. pivot_root and umount2 would shed our mounts in
# a nested namespace. io_uring_setup leads to sockets that this filter does not see.
MACHINES = {
    "x86_64": _Calls(0xC000003E, 41, (248, 249, 250, 155, 166, 425), 56, (57, 58)),
    "aarch64": _Calls(0xC00000B7, 198, (217, 218, 219, 41, 39, 425), 220, ()),
}

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _REFUSE, _KILL = 0x7FFF0000, 0x50000 | errno.EPERM, 0x80000000
_CLONE3, _THREAD, _UNKNOWN = 435, 0x10000, 0x50000 | errno.ENOSYS
_X32_CALLS = 0x40000000
# IPv4, IPv6 and netlink stay within the network namespace. For Unix sockets, see `sockets.py`.
# The git that starts no program sees every socket's file, and so gets none.
_FAMILIES = (1, 2, 10, 16)


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> list[bytes]:
    return [struct.pack("<HBBI", code, skip_if_true, skip_if_false, value)]


def _when(value: int, then: list[bytes], test: int = _IF_EQUAL) -> list[bytes]:
    return _step(test, value, 0, len(then)) + then


def _allow_only(values: tuple[int, ...]) -> list[bytes]:
    return [step for value in values for step in _when(value, _step(_RETURN, _ALLOW))] + _step(_RETURN, _REFUSE)


def _only_threads(calls: _Calls) -> list[bytes]:
    """A filter cannot read the flags of clone3, and the C library falls back to clone if that is unknown."""
    return [
        *(step for number in calls.forks for step in _when(number, _step(_RETURN, _REFUSE))),
        *_when(_CLONE3, _step(_RETURN, _UNKNOWN)),
        *_when(calls.clone, _step(_LOAD, _FIRST_ARGUMENT) + _step(_AND, _THREAD) + _allow_only((_THREAD,))),
    ]


def seccomp_filter(machine: str, *, starts_programs: bool = True) -> bytes:
    calls = MACHINES[machine]
    refuse = _step(_RETURN, _REFUSE)
    native = [
        *_step(_LOAD, _NUMBER),
        *_when(_X32_CALLS, refuse, _IF_AT_LEAST),
        *(step for number in calls.refused for step in _when(number, refuse)),
        *(() if starts_programs else _only_threads(calls)),
        *_when(calls.socket, _step(_LOAD, _FIRST_ARGUMENT) + _allow_only(_FAMILIES if starts_programs else ())),
        *_step(_RETURN, _ALLOW),
    ]
    # A 32-bit program numbers its calls differently.
    return b"".join(_step(_LOAD, _ARCHITECTURE) + _when(calls.architecture, native) + _step(_RETURN, _KILL))
