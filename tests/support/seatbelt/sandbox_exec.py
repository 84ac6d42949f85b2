"""`sandbox_exec.py -p PROFILE -DNAME=VALUE… -- COMMAND…` has Linux hold each of the command's calls for a verdict.

There are three processes. The first ends when the command does, as the real program would. The second gives the
verdicts for as long as anything that the command has started lives. The third becomes the command.
"""

import ctypes
import errno
import fcntl
import os
import select
import signal
import socket
import struct
import sys
from contextlib import suppress

sys.path.insert(0, os.path.dirname(__file__))

from rules import Profile, Unclear
from system_calls import CALLS, Call

# From linux/seccomp.h, linux/filter.h and linux/prctl.h.
_SECCOMP, _SET_FILTER, _NEW_LISTENER, _NO_NEW_PRIVILEGES, _ADOPT_ORPHANS = 317, 1, 8, 38, 36
_LOAD, _IF_EQUAL, _RETURN, _NOTIFY, _ALLOW = 0x20, 0x15, 0x06, 0x7FC00000, 0x7FFF0000
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_ENDING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

libc = ctypes.CDLL(None, use_errno=True)


def _hold_our_calls():
    """Gives the descriptor on which they are reported."""
    tests = [step for number in CALLS for step in ((_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _NOTIFY))]
    steps = [(_LOAD, 0, 0, 0), *tests, (_RETURN, 0, 0, _ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    return libc.syscall(_SECCOMP, _SET_FILTER, _NEW_LISTENER, struct.pack("HP", len(steps), ctypes.addressof(code)))


def _become(command, to_judge):
    with open("/proc/self/environ", "rb") as given:  # Python may have added to its own.
        env = dict(entry.split(b"=", 1) for entry in given.read().split(b"\0") if entry)
    for number in (*_ENDING, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    socket.send_fds(to_judge, [b"."], [_hold_our_calls()])
    os.execve(command[0], command, env)


def _answer(listener, profile, complaints):
    request = bytearray(80)
    fcntl.ioctl(listener, _RECEIVE, request)
    key, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", request)
    error = 0
    try:
        error = next(filter(None, (profile.refusal(*need) for need in CALLS[number](Call(pid), *arguments))), 0)
    except Unclear as unclear:
        os.write(complaints, f"sandbox-exec: {unclear}\n".encode())
        error = errno.EIO
    except (OSError, ValueError, OverflowError):  # The call is a bad one, and Linux will say so.
        pass
    fcntl.ioctl(listener, _SEND, bytearray(struct.pack("QqiI", key, 0, -error, 0 if error else _CONTINUE)))


def _judge(profile, command, to_first):
    libc.prctl(_ADOPT_ORPHANS, 1, 0, 0, 0)  # Only an ancestor may read a process's memory on some systems.
    ours, theirs = socket.socketpair()
    if not (shell := os.fork()):
        _become(command, theirs)
    listener, complaints = socket.recv_fds(ours, 1, 1)[1][0], os.dup(2)
    for descriptor in (0, 1, 2):
        os.close(descriptor)
    woken, wake = os.pipe2(os.O_NONBLOCK)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake)
    os.write(wake, b".")
    events, status = select.poll(), None
    for descriptor in (listener, woken):
        events.register(descriptor, select.POLLIN)
    while True:
        ready = dict(events.poll())
        if ready.get(listener, 0) & select.POLLIN:
            with suppress(OSError):  # The caller has been killed.
                _answer(listener, profile, complaints)
        if woken in ready:
            os.read(woken, 4096)
            try:
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    status = ended[1] if ended[0] == shell else status
            except ChildProcessError:
                break
            if status is not None and to_first:
                os.write(to_first, b"%d goes-on" % status)
                os.close(to_first)
                to_first = None
    if to_first:
        os.write(to_first, b"%d" % status)


def main(arguments):
    end = arguments.index("--")
    profile = Profile(arguments[1], dict(word[2:].split("=", 1) for word in arguments[2:end]))
    for number in _ENDING:  # Those are for the command.
        signal.signal(number, signal.SIG_IGN)
    from_judge, to_first = os.pipe()
    if not (judge := os.fork()):
        _judge(profile, arguments[end + 1 :], to_first)
        os._exit(0)
    os.close(to_first)
    status, *goes_on = os.read(from_judge, 100).split()
    if not goes_on:
        os.waitpid(judge, 0)
    if (code := os.waitstatus_to_exitcode(int(status))) < 0:
        with suppress(OSError):  # That of SIGKILL cannot be set.
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


main(sys.argv[1:])
