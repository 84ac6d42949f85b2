"""How widely an "always" about a command may reach.

A command gets a prefix only if the shell would run one program with fixed words, and that program does not
run or delete whatever it is given. Everything else is remembered word for word.
"""

import re
import shlex

_BARE = r"[\w@%+=:,./*?~^\[\]-]"
_WORD = rf"""(?:{_BARE}|'[^'\n]*+'|"(?:[^"\\$`\n]|\\[^\n])*+")++"""
_SIMPLE = re.compile(rf"[ \t]*+{_WORD}(?:[ \t]++{_WORD})*+\s*+")
_QUOTED = re.compile(r"""'[^']*+'|"(?:[^"\\]|\\.)*+\"""")
_PROGRAM = re.compile(r"[\w./+-]+")
_SUBCOMMAND = re.compile(r"[a-z][a-z0-9:_-]*")
_VERSION_AND_ENDING = re.compile(r"[-\d.]*(?:\.exe)?$")
_MAX_SIMPLE_CHARS = 4096


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their arguments only say what to look at or test, so the program alone is the prefix.
_ONE_JOB = _names(
    "rg grep egrep fgrep ag fd ls cat head tail wc stat du df pwd echo which diff cmp jq cut nl basename dirname "
    "realpath readlink pytest mypy pyright flake8 pylint tsc eslint jest vitest rspec phpunit ctest shellcheck"
)
_RUN_OR_DELETE = _names(
    "sh bash zsh dash ksh csh tcsh fish nu pwsh powershell cmd busybox python pypy ipython py node nodejs deno bun "
    "tsx ts-node ruby perl php lua luajit tclsh r rscript julia java groovy osascript awk gawk mawk sed ed ex vi vim "
    "nvim emacs sudo doas su pkexec runuser env xargs parallel find eval exec command builtin source time timeout "
    "nice ionice nohup setsid stdbuf watch flock chroot unshare nsenter strace ltrace gdb lldb valgrind perf script "
    "ssh scp rsync tmux screen at crontab trap alias export coproc npx bunx pnpx uvx pipx rm rmdir unlink shred "
    "truncate dd mkfs mv cp ln tee install tar chmod chown kill killall pkill curl wget nc socat psql mysql sqlite"
)
_RUNNING_SUBCOMMANDS = _names(
    "run run-script exec execute x dlx eval shell ssh tool env rm rmi remove delete destroy prune purge clean "
    "uninstall reset restore checkout config bisect submodule rebase filter-branch difftool mergetool api"
)
# Their second word is still only a topic, as in `gh pr view`.
_TWO_LEVELS = _names("gh glab aws az gcloud docker podman")
_GIT_TOPICS = _names("stash branch tag remote worktree notes reflog")
# Flags with which a harmless program runs another, or writes where it is told.
_RUNNING_FLAG = re.compile(
    r"--?(?:pre|pager|hostname-bin|exec\S*|toolexec|vettool|config|output|basetemp|ext-diff|open-?\S*|upl\S*"
    r"|receive-pack|script-shell|node-options|eval|force\S*|delete)(?:=|$)"
)
_RUNNING_LETTERS = {"fd": "xX", "git": "OfDd"}


def prefix_of(command: str) -> str | None:
    if len(command) > _MAX_SIMPLE_CHARS or not _SIMPLE.fullmatch(command):
        return None
    program, *words = shlex.split(command)
    name = _VERSION_AND_ENDING.sub("", program.rpartition("/")[2].lower())
    if not _PROGRAM.fullmatch(program) or not name or name in _RUN_OR_DELETE or _has_running_flag(name, words):
        return None
    # A bare `*` can expand to a file that is named like one of those flags.
    if re.search(r"\s[-\w]*[*?\[]", _QUOTED.sub("", command)) and name not in ("ls", "cat", "wc", "du", "grep"):
        return None
    if name in _ONE_JOB or program.rpartition("/")[2] in _ONE_JOB:
        return program
    depth = 2 if name in _TWO_LEVELS or (name == "git" and _GIT_TOPICS.intersection(words[:1])) else 1
    subcommands = words[:depth]
    if len(subcommands) < depth or not all(map(_SUBCOMMAND.fullmatch, subcommands)):
        return None
    return None if _RUNNING_SUBCOMMANDS.intersection(words[: depth + 1]) else " ".join([program, *subcommands])


def _has_running_flag(name: str, words: list[str]) -> bool:
    letters = set(_RUNNING_LETTERS.get(name, ""))
    return any(
        _RUNNING_FLAG.match(word) or (word[:1] == "-" and word[:2] != "--" and letters.intersection(word))
        for word in words
    )
