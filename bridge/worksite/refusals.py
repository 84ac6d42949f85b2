"""Telling the model what the sandbox has withheld from a command. It blocks.

The exit status says nothing, because so many commands end in `| tail`.
"""

import os
import re
from collections.abc import Collection, Iterable, Mapping

from bridge.markdown import one_line
from bridge.sandbox.view import View
from bridge.worksite.jobs import Job
from bridge.workspace.guarded import is_secret_path
from bridge.workspace.paths import is_below, overlap

HOW_TO_LEAVE = "If the sandbox is in the way, run it with `outside_sandbox: true`, which asks the user."

_NOT_WRITTEN = re.compile(
    r"(?im)^.*(?:read-?only (?:file ?system|database)|resource busy|\bEROFS\b|\bEBUSY\b|operation not permitted).*"
)
_NOT_FOUND = re.compile(r"(?im)^.*(?:no such file|\bENOENT\b|not found|cannot find|can't open|does not exist).*")
_NO_NETWORK = re.compile(
    r"(?i)could(?: not|n't) resolve|name resolution|name or service not known|network is unreachable|dial tcp"
    r"|\bENOTFOUND\b|\bEAI_AGAIN\b|\bENETUNREACH\b|UnknownHostException|dns error"
    r"|connection refused|\bECONNREFUSED\b|(?:could not|couldn't|failed to|can't) connect to"
)
# With no mounts there is no network of our own either, and these are how macOS refuses its own.
_NO_SOCKET = re.compile(r"(?i)\b(?:connect|listen|bind|socket)\b")
_NO_CERTIFICATES = re.compile(r"OSStatus -26276|SSLCertVerificationError")
_NO_ROUTE = re.compile(r"(?i)network is unreachable|\bENETUNREACH\b")
_WANTS_LOGIN = re.compile(
    r"(?i)\bE?40[13]\b|\bE404\b|unauthori[sz]ed|authenticat|credentials|user(?:name)? for |no token|publickey"
    r"|host key verification|no password supplied|EOF when reading a line"  # The last is pip's, as it asks for a name.
)
_INSTALLS_INTO_CACHE = re.compile(r"\bmvnw?\s[^\n;&|]{0,500}?(?<![\w-])install\b|\bpublish\w{0,100}ToMavenLocal\b")
_TWO_MOUNTS = re.compile(r"(?i)cross-device link|\bEXDEV\b")
_SEES_PROCESSES = re.compile(
    r"""(?:^|[\n;&|(`'"]|bin/|\b(?:xargs|do|then|if|until|while)(?: +[-!]\w?)*+ ) {0,20}"""
    r"(?:ps|p?kill|killall|pgrep|pidof|pstree|lsof|fuser)(?![^\s;|)])"
)
_TEMPORARY = re.compile(r"""(?:\$\{?TMPDIR(?::-/tmp)?\}?|(?<![\w.])/tmp)"?/([\w.@+/-]{1,300})""")
_PATH = re.compile(r"""(?<![\w.])(?:~|\.\.)?/[^\s'"`:,;()<>]{1,300}""")
_MAX_LINES, _MAX_LINE_CHARS, _MAX_NAMED, _MAX_COMMAND_CHARS = 20, 1000, 5, 100_000


def for_confined(
    job: Job, printed: str, cwd: str, unheld: Mapping[str, str], jobs: Mapping[int, str], variables: Iterable[str]
) -> list[str]:
    """`jobs` are the commands of the others that are running, and `variables` those that the sandbox hides."""
    if not (view := job.view):
        return []
    command = job.request.command
    hidden = _about_opened(set(job.opened), cwd) if view.has_private_tmp else _about_absent(job, printed, view, cwd)
    notes = [hidden, _about_processes(command, printed, jobs)]
    if job.runs_programs or job.exit_code:  # A reader prints such words whenever a file has them.
        notes.append(_about_variables(variables, command, printed))
        notes.append(_about_refusal(printed, view, unheld, cwd, failed=bool(job.exit_code)))
    if job.runs_programs and _INSTALLS_INTO_CACHE.search(command[:_MAX_COMMAND_CHARS]):
        notes.append(
            "In the sandbox, the local Maven repository is this project's own, so the user's terminal and other "
            f"projects do not find what is installed there. {HOW_TO_LEAVE}"
        )
    if job.traffic.has_connected and _WANTS_LOGIN.search(printed):
        notes.append(
            "The sandbox hides the user's tokens and keys. If the host needs one, keep to that host, and run the "
            "command with `outside_sandbox: true`, which asks the user."
        )
    return [*job.traffic.take_notes(), *filter(None, notes)]


def _about_refusal(printed: str, view: View, unheld: Mapping[str, str], cwd: str, *, failed: bool) -> str:
    """One sentence or two, or nothing."""
    if not view.has_private_tmp and (_NO_NETWORK.search(printed) or _NO_SOCKET.search(_lines(_NOT_WRITTEN, printed))):
        return f"This sandbox opens no port, and lets out only what goes through https_proxy. {HOW_TO_LEAVE}"
    if not view.has_private_tmp and not view.has_hosts and _NO_CERTIFICATES.search(printed):
        return "This sandbox lets a command have macOS check certificates only if the call names its `hosts`."
    if lines := _lines(_NOT_WRITTEN, printed):
        return _why_not_written(lines, view, unheld, cwd)
    spelled = _PATH.findall(_lines(_NOT_FOUND, printed))
    paths = (os.path.normpath(os.path.join(cwd, re.sub("^~", view.home, path))) for path in spelled[:_MAX_LINES])
    if hidden := [path for path in paths if _is_hidden(path, view)]:
        return f"{_named(hidden, cwd)} exists, but the sandbox does not show it. {HOW_TO_LEAVE}"
    if _NO_ROUTE.search(printed):
        return f"The sandbox carries only TCP, and to an address only if `hosts` names it with its port. {HOW_TO_LEAVE}"
    if _TWO_MOUNTS.search(printed):
        return "In the sandbox, the workspace, $TMPDIR and the caches are separate mounts. Copy the file instead."
    # A program may report a file that it cannot write in words of its own.
    named = [path for path in view.unheld if os.path.basename(path) in printed]
    return _about_unheld(named, unheld, cwd) if named and failed else ""


def _about_opened(opened: Collection[str], cwd: str) -> str:
    if not opened:
        return ""
    names = _named(sorted(opened), cwd, _MAX_LINES)
    return f"It opened {names}, which the sandbox hides, and so did not get the real text."


def _about_absent(job: Job, printed: str, view: View, cwd: str) -> str:
    """With no mounts, nothing tells which secrets it has tried. A program may miss one without a word."""
    missed, texts = _lines(_NOT_FOUND, printed), job.request.command + printed
    git_is_blind = "git" in job.request.command and "GIT_INDEX_FILE" not in view.variables

    def may_be_missed(path: str) -> bool:
        name = os.path.basename(path)
        is_known = path in view.outlined and not git_is_blind
        return name in (missed if is_known else texts) or (job.runs_programs and is_below(path, [cwd]))

    notes = []
    if paths := sorted(filter(may_be_missed, filter(is_secret_path, (*view.secret_files, *view.secret_folders)))):
        notes.append(f"The sandbox hides {_named(paths, cwd, _MAX_LINES)}, so that it can seem missing or changed.")
    if refused := [path for path in view.refused if path in view.copies and os.path.basename(path) in printed]:
        notes.append(f"The sandbox refuses {_named(refused, cwd)}, which holds a token. {HOW_TO_LEAVE}")
    return " ".join(notes)


def _about_variables(hidden: Iterable[str], command: str, printed: str) -> str:
    texts = (command, printed)
    named = [
        name for name in hidden if any(name in text and re.search(rf"\b{re.escape(name)}\b", text) for text in texts)
    ]
    return (
        f"The user has set {', '.join(named)}, but the sandbox hides what looks secret. {HOW_TO_LEAVE}" if named else ""
    )


def _about_processes(command: str, printed: str, jobs: Mapping[int, str]) -> str:
    if not (_SEES_PROCESSES.search(command[:_MAX_COMMAND_CHARS]) or (jobs and "No such process" in printed)):
        return ""
    running = "".join(f" Job {number} is running: {one_line(text, 80)!r}." for number, text in jobs.items())
    remedy = "End a job with `stop_job`." if jobs else HOW_TO_LEAVE
    return f"A confined command sees only its own processes.{running} {remedy}"


def for_unconfined(command: str, view: View) -> list[str]:
    rests = (os.path.normpath(rest.lstrip("/")) for rest in _TEMPORARY.findall(command)[:_MAX_LINES])
    paths = (f"{view.scratch}/{rest}" for rest in rests if not overlap([f"/tmp/{rest}"], [*view.readable, view.home]))
    if not (found := list(dict.fromkeys(filter(os.path.exists, paths)))):
        return []
    return [
        "This ran outside the sandbox, where $TMPDIR and /tmp are the user's own. "
        f"What was written inside is at {', '.join(map(repr, found[:_MAX_NAMED]))}."
    ]


def _lines(pattern: re.Pattern[str], printed: str) -> str:
    cut = "\n".join(line[:_MAX_LINE_CHARS] for line in printed.split("\n"))
    return "\n".join(pattern.findall(cut)[-_MAX_LINES:])


def _why_not_written(lines: str, view: View, unheld: Mapping[str, str], cwd: str) -> str:
    def named(paths: Iterable[str]) -> list[str]:
        return [path for path in paths if re.search(rf"(?<![\w.-]){re.escape(os.path.basename(path))}(?![\w-])", lines)]

    if not view.writable:
        return f"This command ran in a sandbox where it could write only $TMPDIR. {HOW_TO_LEAVE}"
    if paths := named(view.unheld):
        return _about_unheld(paths, unheld, cwd)
    protected = [*view.guarded, *view.secret_files, *view.secret_folders, *view.shown_secrets]
    holding = named(view.pinned)
    if paths := named(protected) or [path for path in protected if is_below(path, holding)]:
        return f"The sandbox keeps {_named(paths, cwd)} from being changed, moved or removed. {HOW_TO_LEAVE}"
    if paths := [path for path in view.unheld if is_below(path, holding) or not _PATH.search(lines)]:
        return _about_unheld(paths, unheld, cwd)
    return f"The sandbox lets a command write only the workspace and $TMPDIR. {HOW_TO_LEAVE}"


def _about_unheld(paths: list[str], unheld: Mapping[str, str], cwd: str) -> str:
    why = next((why for path, why in unheld.items() if is_below(paths[0], [path])), "no copy of it is kept")
    return (
        f"{_named(paths, cwd)} is read-only, because /undo could not bring it back: {why}. "
        "To change it, run the command with that path in `beyond_undo`, which asks the user."
    )


def _is_hidden(path: str, view: View) -> bool:
    real = os.path.realpath(path)
    return os.path.exists(real) and not view.shows(real) and not is_below(real, ("/dev", "/proc")) and real != "/"


def _named(paths: list[str], cwd: str, most: int = _MAX_NAMED) -> str:
    names = [os.path.relpath(path, cwd) if is_below(path, [cwd]) else path for path in dict.fromkeys(paths)]
    return ", ".join(map(repr, names[:most])) + (" and more" if names[most:] else "")
