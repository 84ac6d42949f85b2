"""The git commands that `auto` runs unasked: `add`, `commit`, `tag`, and making a branch at HEAD.

Such a git runs in the sandbox with no shell. It sees the real files, writes only the repository, and can start no
program. git's other subcommands write the tree, where they could plant a hook, unhide a secret or destroy ignored data.
"""

import os
import re
from dataclasses import dataclass
from itertools import pairwise

from bridge.markdown import first_few
from bridge.permissions import places
from bridge.permissions.labels import brief
from bridge.permissions.shell import git_commands, nodes
from bridge.permissions.shell.catalogue import is_installed
from bridge.permissions.shell.description import Call, Form, fit
from bridge.permissions.shell.expansion import expand, expand_value
from bridge.permissions.shell.parts import Argument, Site
from bridge.permissions.shell.syntax import parse
from bridge.permissions.situation import Situation
from bridge.workspace.guarded import is_guarded, is_secret_path
from bridge.workspace.paths import is_below

_MESSAGE = "-m:message --message:message -F< --file<"
_HAS_MESSAGE = "-m --message -F --file"
_FILE = re.compile("-[aqs]*F|--file")
_FORMS = {
    "add": (Form("leaves", "-AuvnN --all --update --verbose --dry-run --intent-to-add", "path*"),),
    "commit": (
        Form(
            "leaves",
            f"{_MESSAGE} -aqs --all --quiet --signoff --allow-empty --amend --no-edit",
            "path*",
            needs=f"{_HAS_MESSAGE} --no-edit",
        ),
    ),
    "tag": (
        Form("leaves", "", "branch branch"),
        Form("leaves", f"{_MESSAGE} -a --annotate", "branch branch", _HAS_MESSAGE),
    ),
    "branch": (Form("leaves", "-q", "branch"),),
    "checkout": (Form("leaves", "-q -b:branch", needs="-b"),),
    "switch": (Form("leaves", "-q -c:branch --create:branch", needs="-c --create"),),
}
# The hooks that each subcommand is known not to run.
_NEVER_RUN = "pre-push pre-rebase post-merge pre-merge-commit applypatch-msg pre-applypatch post-applypatch pre-auto-gc"
_OF_COMMIT = "pre-commit prepare-commit-msg commit-msg post-commit post-rewrite"
_IDLE_HOOKS = {
    **dict.fromkeys(["add", "tag", "branch"], f"{_NEVER_RUN} {_OF_COMMIT} post-checkout"),
    **dict.fromkeys(["checkout", "switch"], f"{_NEVER_RUN} {_OF_COMMIT}"),
    "commit": f"{_NEVER_RUN} post-checkout",
}
# None of these changes what is stored, and each would start a program.
_OVERRIDES = ("-c", "maintenance.auto=false", "-c", "gc.auto=0", "-c", "core.fsmonitor=")
_MAX_MESSAGE_CHARS, _MAX_NAMED = 30_000, 5


@dataclass(frozen=True)
class GitWrite:
    subcommand: str
    call: Call
    arguments: tuple[str, ...]  # All that git is to be given.


@dataclass(frozen=True)
class Step:
    """A piece of a list of commands, which can run by itself."""

    command: str
    needs_success: bool  # It follows `&&`.
    write: GitWrite | None


def steps_of(command: str, situation: Situation) -> list[Step]:
    """Empty unless it is a plain list, joined by `&&`, `;` or line breaks, with such a git command in it.

    The caller must have seen that no part of it is opaque.
    """
    site, script = Site(situation.bounds.workspace[0].real, situation), parse(command)
    steps: list[Step] = []
    for item in script.steps if isinstance(script, nodes.Sequence) else ():
        for operator, node in [("", item.first), *item.rest] if isinstance(item, nodes.Chain) else [("", item)]:
            members = node.members if isinstance(node, nodes.Pipeline) else (node,)
            simple = [each for each in members if isinstance(each, nodes.Simple) and each.words]
            if operator == "||" or len(simple) < len(members) or any("\n" in each.source for each in simple[:-1]):
                return []
            words = [argument for word in simple[0].words for argument in expand(word, site, [])]
            if words[:1] == [Argument("cd")] and len(words) == 2 and site.locate(words[1].text).real == site.folder:
                continue
            if not words or words[0].text in ("cd", "set", "export", "exit", "wait") or "$?" in simple[0].source:
                return []  # It would not reach the next step's shell.
            write = _as_git_write(simple[0], words, site) if len(simple) == 1 else None
            steps.append(Step(" | ".join(each.source for each in simple), bool(operator and steps), write))
    return steps if any(step.write for step in steps) else []


def _as_git_write(command: nodes.Simple, words: list[Argument], site: Site) -> GitWrite | None:
    # A pattern stands for exactly these files only if it is not among them itself.
    is_exact = all(each.kind == "literal" or (each.kind == "match" and not {*"*?["} & {*each.text}) for each in words)
    if command.assignments or len(words) < 3 or not is_exact or words[0].text != "git" or not is_installed("git", site):
        return None
    subcommand, given = words[1].text, None
    for redirect in command.redirects:
        if (
            redirect.body
            and (text := expand_value(redirect.body, site)).kind == "literal"
            and redirect.operator == "<<"
        ):
            given = text.text
        elif redirect.source != "2>&1":
            return None
    if not (call := next(filter(None, (fit(form, words[2:]) for form in _FORMS.get(subcommand, ()))), None)):
        return None
    arguments = [each.text for each in words[1:]]
    for _, file in (pair for pair in call.values if pair[0] == "path"):
        # This git sees every file, so it is given the message that was judged, and not a path that can be swapped.
        place = site.locate(file.text)
        is_free = places.is_freely_readable(place, site.situation)
        message = given if file.text == "-" else site.situation.disk.text(place.real) if is_free else None
        flags = [at for at, pair in enumerate(pairwise(arguments)) if _FILE.fullmatch(pair[0]) and pair[1] == file.text]
        if not message or len(message) > _MAX_MESSAGE_CHARS or "\0" in message or len(flags) != 1:
            return None
        flag = arguments[at := flags[0]]
        arguments[at : at + 2] = ["-m" if flag == "--file" else f"{flag[:-1]}m", message]
    return GitWrite(subcommand, call, (*_OVERRIDES, *arguments))


def why_it_asks(write: GitWrite, situation: Situation) -> str:
    """It completes "The command needs approval because …", and is empty if the command may run unasked."""
    root, name = situation.bounds.workspace[0].real, write.subcommand
    repository = situation.repository(root)
    if not repository or repository.top != root:
        return "the workspace is not the top of a repository"
    if root in situation.unheld:
        return f"no checkpoint could undo it: {situation.unheld[root]}"
    if hooks := sorted(repository.hooks.difference(_IDLE_HOOKS[name].split())):
        return f"git {name} may run the hook {brief(hooks[0])}"
    if not git_commands.runs_nothing(repository):
        return "this repository's settings can make git run other programs"
    if name in repository.signs:
        return f"git {name} would run a program to sign it"
    if repository.has_submodules and name not in ("tag", "branch"):
        return "git would go into the repositories that lie in this one"
    if repository.is_unfinished and name != "add":
        return "a merge or the like is in progress, which an undo could not bring back"
    return "" if name in ("tag", "branch") else _why_not_staged(write, situation)


def _why_not_staged(write: GitWrite, situation: Situation) -> str:
    root, call = situation.bounds.workspace[0].real, write.call
    paths = [operand.text for role, operand in call.operands if role == "path"]
    if situation.disk.has_filtered_files(root):
        return "git would run a filter on some of the files"
    if write.subcommand != "add" and not paths and not call.has("-a --all"):
        return ""
    names = situation.disk.unstaged(root, paths, with_new=write.subcommand == "add" and not call.has("-u --update"))
    if names is None:
        return "there is no telling which files it would stage"
    if nested := [name for name in names if name.endswith("/")]:
        return f"it would stage the repository {brief(nested[0])}"
    run_later = [*situation.run_from_outside, *situation.run_through(root)]
    careful = [
        name
        for name in map(os.path.normpath, names)
        if is_secret_path(name)
        or any(map(is_guarded, name.split(os.sep)))
        or is_below(os.path.join(root, name), run_later)
    ]
    listed = first_few(careful, _MAX_NAMED, brief)
    return f"it would stage {listed}, which may hold secrets or be run by other programs" if careful else ""
