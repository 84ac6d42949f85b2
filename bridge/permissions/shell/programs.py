"""What one program would do with its arguments."""

import re
from dataclasses import replace

from bridge.permissions import places
from bridge.permissions.labels import brief
from bridge.permissions.shell import git_commands, reading_programs, working_programs
from bridge.permissions.shell.call_paths import add_paths
from bridge.permissions.shell.catalogue import (
    FORMS,
    installed_path,
    is_described,
    is_installed,
    runs_only_installed,
    why_it_leaves,
)
from bridge.permissions.shell.description import Call, Form, fit, take_leading_flags
from bridge.permissions.shell.find import judge_find
from bridge.permissions.shell.parts import Argument, Part, Site
from bridge.permissions.shell.spellings import canonical, program_name
from bridge.permissions.shell.undescribed import judge_undescribed
from bridge.permissions.situation import GitFacts
from bridge.workspace.paths import is_below

_SELF_CONTAINED = ("git", "gh", "docker")  # In the forms that are described.
_MAX_LAUNCHED_WORDS = 200  # A launcher can launch a launcher, and each costs a level of recursion.


def judge(arguments: list[Argument], part: Part, site: Site) -> None:
    """Add to the part all that this program would do."""
    program, *rest = arguments
    name = program_name(program.text)
    if program.kind != "literal":
        part.narrow("its program is only known when it runs")
        return
    if not _judge_described(program.text, rest, part, site):
        judge_undescribed(arguments, part, site)
    if not part.does_more and not is_installed(program.text, site):
        part.narrow(f"{brief(program.text)} is not the installed {brief(name)}")
        part.family = None


def _judge_described(program: str, arguments: list[Argument], part: Part, site: Site) -> bool:
    """False, with the part as it was, if the arguments fit no description."""
    name = program_name(program)
    texts = [argument.text for argument in arguments]
    is_version = texts == ["--version"] or " ".join([name, *texts]) in reading_programs.SHORT_VERSION_FLAGS
    if name in reading_programs.TELL_THEIR_VERSION and is_version:
        return True
    if name == "echo" and "/" not in program:
        return all(argument.kind != "unknown" for argument in arguments)
    if name == "command" and texts[:1] in (["-v"], ["-V"]):
        return fit(FORMS["which"][0], arguments[1:]) is not None
    if name in ("test", "["):
        return _judge_test(arguments, part, site)
    if name == "find":
        return judge_find(arguments, part, site)
    for launcher in (name, " ".join([name, *texts[:1]])):
        if launcher in working_programs.LAUNCHERS:
            return _judge_launched(program, launcher, arguments, part, site)
    return _judge_by_form(program, arguments, part, site)


def _fitting_form(name: str, arguments: list[Argument]) -> tuple[list[str], Form, Call] | None:
    """The subcommands with which the arguments start, and the first of their forms that the rest fits."""
    words = [argument.text if argument.kind == "literal" else "?" for argument in arguments[:2]]
    if words:
        words[0] = canonical(name, words[0])
    subcommands = next((words[:n] for n in (2, 1, 0) if is_described([name, *words[:n]])), None)
    if subcommands is None:
        return None
    for form in FORMS[" ".join([name, *subcommands])]:
        if call := fit(form, arguments[len(subcommands) :]):
            if form.names_task and call.operands:
                subcommands.append(call.operands[0][1].text)
            return subcommands, form, call
    return None


def _judge_by_form(program: str, arguments: list[Argument], part: Part, site: Site) -> bool:
    name, leading = program_name(program), Call()
    leading_form = working_programs.LEADING_FLAGS.get(name)
    rest = take_leading_flags(leading_form, arguments, leading) if leading_form else arguments
    if rest is None or not (fitting := _fitting_form(name, rest)):
        return False
    subcommands, form, call = fitting
    why_not_reading, may_run_hooks = "", False
    if name == "git":
        for _, folder in leading.values:  # Each is from a `-C`.
            site = replace(site, folder=site.locate(folder.text).real)
        if (found := _judge_repository(call, site)) is None:
            return False
        why_not_reading = found
        if repository := site.situation.repository(site.locate(".").real):
            may_run_hooks = bool(found or repository.hooks or repository.has_drivers)
            _add_printed_secrets(subcommands[0], call, repository, part, site)
    else:
        call.values += leading.values
    add_paths(form, call, part, site)
    part.family = " ".join([name, *subcommands])
    if form.effect == "reads" and not why_not_reading:
        return True
    part.does_more = why_not_reading or f"{part.family} does more than read"
    if form.effect == "leaves":
        part.leaves = why_it_leaves(part.family)
        part.is_self_contained = name in _SELF_CONTAINED and not may_run_hooks and runs_only_installed(program, site)
    # A bare `make` or `npm run` would make a rule that looks as if it covered every task.
    is_named = (call.operands or not form.names_task) and not re.search(r"\s", program)
    # A test runner is often the project's own copy. A `git` of the project's is not the one that a rule meant.
    if is_named and (form.effect == "runs" or is_installed(program, site)):
        prefix = " ".join([program, *subcommands])
        part.prefix = None if _only_looks(part.family, form, call) else prefix
        part.covered_by = [prefix]
        if not leading.flags:  # 1.0.0 stored the first words as they stood, such as `npm t` or `git tag v1`.
            texts = [argument.text for argument in arguments[:2]]
            part.covered_by += [" ".join([program, *texts[:n]]) for n in (1, 2) if n >= len(subcommands)]
    return True


def _only_looks(family: str, form: Form, call: Call) -> bool:
    """Whether it is a harmless use of a subcommand that can also act, as `git remote -v` and `make -n deploy` are.

    Somebody who always allows that does not mean `git remote remove`, or the real deployment.
    """
    others_leave = form.effect != "leaves" and any(other.effect == "leaves" for other in FORMS.get(family, ()))
    return others_leave or call.has(form.dry_run_with)


def _judge_launched(program: str, launcher: str, arguments: list[Argument], part: Part, site: Site) -> bool:
    """For `uv run pytest` and the like. The launched tool must be one for which a wider rule is offered."""
    words = launcher.split()[1:]
    launched = take_leading_flags(working_programs.LAUNCHERS[launcher], arguments[len(words) :], Call())
    # `npx tsc@1` or `npx ./tsc` would be another program.
    if not launched or not re.fullmatch(r"[a-z][a-z\d_-]*", launched[0].text):
        return False
    if len(arguments) > _MAX_LAUNCHED_WORDS or " " in program:
        return False
    inner = Part(part.text)
    if not _judge_described(launched[0].text, launched[1:], inner, site) or not inner.prefix or inner.leaves:
        return False
    part.readings += inner.readings
    part.does_more = inner.does_more
    part.prefix = " ".join([program, *words, inner.prefix])
    part.family, part.covered_by = part.prefix, [part.prefix]
    return True


def _judge_repository(call: Call, site: Site) -> str | None:
    """git obeys the repository that it finds, and an archive or a clone can bring one along.

    Returns why even git's reading commands may do more there, or "". It is None if no description holds there at all.
    """
    situation, bounds = site.situation, site.situation.bounds
    folder = site.locate(".").real
    if not places.in_workspace(folder, bounds) or not installed_path("git", site) or not is_installed("git", site):
        return None
    repository = situation.repository(folder)
    if repository is None:
        return None
    for role, operand in call.operands:
        # git takes a remote that it does not know for a folder, and compares any two folders outside a repository.
        if role == "remote" and any(site.exists(site.locate(operand.text + end)) for end in ("", ".git")):
            return None
        if role == "revision" and not (repository.top and is_below(site.locate(operand.text).real, [repository.top])):
            return None
    if not repository.top:
        return ""
    if not git_commands.runs_nothing(repository):
        # A rule such as `git commit …` trusts the project's own repository, and not one that lies in a sub-folder.
        is_the_projects = any(is_below(root.real, [repository.top]) for root in bounds.workspace)
        return "this repository's settings can make git run other programs" if is_the_projects else None
    is_shown = situation.view is not None and situation.view.shows(repository.top)
    if not (is_shown or places.in_workspace(repository.top, bounds)) or places.holds_private(repository.top, bounds):
        return "the repository reaches beyond the workspace"
    return ""


def _add_printed_secrets(subcommand: str, call: Call, repository: GitFacts, part: Part, site: Site) -> None:
    """git prints secrets that its arguments do not name. The sandbox hides them, except for what is staged."""
    if subcommand in git_commands.PRINT_SETTINGS:
        part.hidden_readings += map(site.reading, repository.files_with_tokens)
    is_verbose_status = subcommand in ("status", "commit") and call.has("-v")
    if is_verbose_status or (subcommand in git_commands.PRINT_FILES and not call.has(git_commands.ONLY_NAMES)):
        named = (site.locate(operand.text) for role, operand in call.operands if role == "revision")
        scope = [file.real for file in named if site.exists(file)] or [repository.top]
        part.hidden_readings += (site.reading(path) for path in repository.changed_secrets if is_below(path, scope))
        part.readings += (site.reading(path) for path in repository.staged_secrets if is_below(path, scope))


def _judge_test(arguments: list[Argument], part: Part, site: Site) -> bool:
    # `-v` evaluates an array's index, and so runs commands. Hence nothing may turn out to be an operator.
    if any(
        not a.is_known or a.may_be_flag or (a.text.startswith("-") and a.text not in reading_programs.TEST_OPERATORS)
        for a in arguments
    ):
        return False
    part.readings += [site.looking_at(argument.text) for argument in arguments]
    return True
