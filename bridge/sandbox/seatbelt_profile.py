"""A view, written as a profile for macOS's Seatbelt. Pure."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from bridge.sandbox.view import View
from bridge.workspace.paths import is_below, parents

# A rule for the very operation may beat a later one with a wildcard, so every rule on reading names them all.
_STATUS = "file-read-metadata file-test-existence"
_READING = f"file-read* file-read-data {_STATUS}"

_BASE = f"""(version 1)
(deny default)

; The default covers none of these. The first gives other processes' variables, and so the provider's key.
(deny process-info*)
(deny mach-lookup (xpc-service-name-prefix ""))
; F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file that is open only for reading.
(deny system-fcntl (fcntl-command 80 110))

(allow process-exec process-fork)
(allow signal process-info* (target self) (target same-sandbox))

; Not every sysctl, as kern.procargs2 gives other processes' variables too. Java's question counts as a write.
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.proc.pid.") (sysctl-name-prefix "kern.proc.pgrp.") (sysctl-name-prefix "net.routetable.")
  (sysctl-name "kern.argmax" "kern.boottime" "kern.hostname" "kern.maxfilesperproc" "kern.maxproc" "kern.ngroups"
    "kern.secure_kernel" "kern.usrstack64" "kern.version" "sysctl.proc_cputype" "sysctl.proc_translated" "vm.loadavg"))
(allow sysctl-write (sysctl-name "kern.grade_cputype"))

; Users and groups, sleep, and preferences such as the language. Those of an application may hold its tokens.
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.PowerManagement.control"
    "com.apple.cfprefsd.daemon" "com.apple.cfprefsd.agent")
  (local-name "com.apple.cfprefsd.agent"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow ipc-posix-shm-read* (ipc-posix-name-prefix "apple.cfprefs."))
(allow user-preference-read (preference-domain "kCFPreferencesAnyApplication"))

; Python's multiprocessing, and OpenMP.
(allow ipc-posix-sem)
(allow ipc-posix-shm-read-data ipc-posix-shm-write-create ipc-posix-shm-write-unlink
  (ipc-posix-name-prefix "/__KMP_REGISTERED_LIB_"))

; What is hidden must look absent. Tools pass over a file that is not there, but give up on one that will not open.
(deny {_READING} (with errno ENOENT))
(allow {_READING} (literal "/" "/dev/random" "/dev/urandom"))
(allow {_STATUS}
  (literal "/dev" "/dev/stdin" "/dev/stdout" "/dev/stderr" "/etc" "/tmp" "/var" "/private" "/private/var"))
(allow {_READING} file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/dtracehelper" "/dev/ptmx") (subpath "/dev/fd"))

; Terminals of the command's own making.
(allow pseudo-tty)
(allow {_READING} file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))

; The system's bash keeps a here-document there, whatever TMPDIR says.
(allow {_STATUS} file-write-data (literal "/private/var/tmp"))
(allow {_READING} file-write* (regex #"^/private/var/tmp/sh-thd[^/]*$"))

(allow system-socket (socket-domain AF_UNIX))
"""

_HIDE = f"deny {_READING} (with errno ENOENT)"
_SHOW = f"allow {_READING}"
_REFUSE = "deny file-read-data"
_OPEN_UP = "allow file-write* file-clone"
_SEAL = "deny file-write*"
_ALL, _ITSELF, _FOLDERS = "(subpath {})", "(literal {})", "(require-all (subpath {}) (vnode-type DIRECTORY))"


def profile_for(view: View, also_hidden: Sequence[str], also_writable: Sequence[str]) -> tuple[str, list[str]]:
    """The profile, and the paths that it calls P0, P1 and so on. That way no name can be read as part of it."""
    readable = [*view.readable, *view.lent, *view.copies.values()]
    ours = [view.scratch, *view.caches, *also_writable]
    hidden = [*view.secret_files, *view.secret_folders, *view.copies]
    nested = [
        (_HIDE, _ALL, [view.home, *also_hidden]),
        (_SHOW, _ALL, [*readable, *view.writable]),
        (_OPEN_UP, _ALL, view.writable),
        (_SEAL, _ALL, [*view.guarded, *view.unheld, *view.shown_secrets, *hidden]),
        (_HIDE, _ALL, hidden),
        (f"allow {_STATUS}", _ALL, [*view.outlined, *view.refused]),
        ("allow file-read-data", _FOLDERS, view.outlined),
        (_REFUSE, _ALL, view.refused),
        (_SHOW, _ALL, ours),
        (_OPEN_UP, _ALL, ours),
    ]
    # Where rules overlap the last one decides, so the deeper path comes later.
    rules = sorted(
        ((rule, kind, path) for rule, kind, paths in nested for path in paths), key=lambda each: _depth(each[2])
    )
    on_the_way = _folders_above([*readable, *view.writable, *ours, *view.outlined, *view.refused, *view.links])
    last = [
        (f"allow {_STATUS}", _ITSELF, [*on_the_way, *view.links]),
        # A tool that looks for settings in each folder above takes one that it may not list for empty.
        (_REFUSE, _ITSELF, [each for each in on_the_way if not _can_be_listed(each, view, [*view.lent, *ours])]),
        ("deny file-write-unlink", _ITSELF, [*view.pinned, *view.writable, *ours]),
        ("allow network-bind network-inbound", f"(local unix-socket {_ALL})", [view.scratch]),
        ("allow network-outbound", f"(remote unix-socket {_ALL})", [view.scratch]),
    ]
    rules += ((rule, kind, path) for rule, kind, paths in last for path in paths)
    numbers = {path: number for number, path in enumerate(dict.fromkeys(path for _, _, path in rules))}
    lines = [
        f"({rule} {' '.join(kind.format(_parameter(numbers[path])) for _, kind, path in alike)})"
        for rule, alike in groupby(rules, key=lambda each: each[0])
    ]
    lines.append("(deny file-clone (vnode-type DIRECTORY))")  # That copies the secrets in it too, unseen.
    if view.proxy_port:
        lines.append(f'(allow network-outbound (remote tcp "localhost:{view.proxy_port}"))')
    if view.proxy_port and view.has_hosts:  # It checks certificates. It also fetches what they name, past our proxy.
        lines.append('(allow mach-lookup (global-name "com.apple.trustd.agent"))')
    if not view.starts_programs:
        lines.append("(deny process-fork)")
    return _BASE + "\n".join(lines), list(numbers)


def _depth(path: str) -> int:
    return path.rstrip("/").count("/")


def _parameter(number: int) -> str:
    return f'(param "P{number}")'


def _folders_above(paths: Iterable[str]) -> list[str]:
    return sorted({folder for path in paths for folder in parents(path)} - {"/"})


def _can_be_listed(folder: str, view: View, others: Sequence[str]) -> bool:
    return view.shows(folder) or is_below(folder, [*view.outlined, *others])
