"""What one program would do with its arguments."""

import re
from dataclasses import replace

from bridge.permissions import places
from bridge.permissions.labels import brief
from bridge.permissions.shell import git_commands, reading_programs, working_programs
from bridge.permissions.shell.catalogue import FORMS, installed_path, is_installed, is_key, why_it_leaves
from bridge.permissions.shell.description import PATH_ROLES, Call, Form, fit, take_flag
from bridge.permissions.shell.parts import Argument, Part, Search, Site
from bridge.permissions.shell.spellings import program_name
from bridge.permissions.shell.undescribed import judge_undescribed
from bridge.workspace.paths import is_below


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
        return _judge_find(arguments, part, site)
    if launcher := next(
        (key for key in (name, " ".join([name, *texts[:1]])) if key in working_programs.LAUNCHERS), None
    ):
        return _judge_launched(program, launcher, arguments, part, site)

    ahead, leading = arguments[::-1], Call()
    while name in working_programs.LEADING_FLAGS and ahead and ahead[-1].text.startswith("-"):
        if ahead[-1].kind != "literal" or not take_flag(working_programs.LEADING_FLAGS[name], ahead, leading):
            return False
    arguments = ahead[::-1]
    words = [argument.text if argument.kind == "literal" else "?" for argument in arguments[:2]]
    if words:
        words[0] = working_programs.ALIASES.get(f"{name} {words[0]}", words[0])
    depth = next((n for n in (2, 1, 0) if is_key([name, *words[:n]]) and n <= len(words)), None)
    if depth is None:
        return False
    for form in FORMS[" ".join([name, *words[:depth]])]:
        if call := fit(form, arguments[depth:]):
            break
    else:
        return False
    task = [call.operands[0][1].text] if form.names_task and call.operands else []
    subcommands = [*words[:depth], *task]
    found = Part(part.text)
    if name == "git":
        for _, folder in leading.values:
            site = replace(site, folder=site.locate(folder.text).real)
        if not _judge_repository(call, form, found, site):
            return False
    else:
        call.values += leading.values
    _add_paths(form, call, found, site)
    part.readings += found.readings
    part.writes += found.writes
    part.family = " ".join([name, *subcommands])
    if form.effect == "reads" and not found.does_more:
        return True
    part.does_more = found.does_more or f"{part.family} does more than read"
    if form.effect == "leaves":
        part.leaves = why_it_leaves(part.family)
    # A bare `make` or `npm run` would make a rule that looks as if it covered every task.
    is_named = (task or not form.names_task) and not re.search(r"\s", program)
    # A test runner is often the project's own copy. A `git` of the project's is not the one that a rule meant.
    if is_named and (form.effect == "runs" or is_installed(program, site)):
        part.prefix = " ".join([program, *subcommands])
        # 1.0.0 stored the first words as they stood, such as `npm t` or `git tag v1`.
        stored = (" ".join([program, *texts[:n]]) for n in (1, 2) if n >= len(subcommands) and not leading.flags)
        part.covered_by = [part.prefix, *stored]
    return True


def _judge_launched(program: str, launcher: str, arguments: list[Argument], part: Part, site: Site) -> bool:
    words = launcher.split()[1:]
    ahead = arguments[len(words) :][::-1]
    while ahead and ahead[-1].text.startswith("-"):
        if ahead[-1].kind != "literal" or not take_flag(working_programs.LAUNCHERS[launcher], ahead, Call()):
            return False
    # `npx tsc@1` or `npx ./tsc` would be another program.
    if not ahead or not re.fullmatch(r"[a-z][a-z\d_-]*", ahead[-1].text) or len(arguments) > 200 or " " in program:
        return False
    inner = Part(part.text)
    if not _judge_described(ahead[-1].text, ahead[-2::-1], inner, site) or not inner.prefix or inner.leaves:
        return False
    part.readings += inner.readings
    part.does_more = inner.does_more
    part.prefix = " ".join([program, *words, inner.prefix])
    part.family, part.covered_by = part.prefix, [part.prefix]
    return True


def _add_paths(form: Form, call: Call, part: Part, site: Site) -> None:
    search = None
    if form.searches and (not form.searches_with or call.has(form.searches_with)):
        names = tuple(value.text for role, value in call.values if role == "names")
        skipped = tuple(value.text for role, value in call.values if role == "skipped")
        # An exclusion, a folder or braces change which files the other patterns let through.
        is_plain = not call.has("--iglob -t --type") and not re.search(r"[!/{\[\\]", "".join(names + skipped))
        search = Search(
            opens_files=form.searches != "names",
            follows_links=form.searches == "links" or call.has(form.follows_with),
            skips_hidden=bool(form.skips_hidden_without) and not call.has(form.skips_hidden_without),
            only_names=names if is_plain and not skipped else (),
            skipped_names=skipped if is_plain and not names else (),
        )
    paths = [operand.text for role, operand in call.operands if role in PATH_ROLES or operand.kind == "match"]
    if (search or form.lists_folder) and not any(role in PATH_ROLES for role, _ in call.operands):
        paths.append(".")
    paths += [value.text for role, value in call.values if role in PATH_ROLES]
    if form.effect == "reads" and form.operands.rstrip("*").endswith("path"):
        paths += [argument.text for argument in call.after_operand if site.exists(site.locate(argument.text))]
    for role, argument in call.operands + call.values:
        if role == "revision" and ":" in argument.text:  # As in `HEAD:.env`.
            paths.append(argument.text.rpartition(":")[2].rpartition(")")[2].lstrip("/!^"))
        elif role == "target" and argument.text != "/dev/null":
            part.writes.append(site.locate(argument.text))
    part.readings += [site.reading(path, search) for path in dict.fromkeys(paths) if path != "/dev/null"]


def _judge_repository(call: Call, form: Form, part: Part, site: Site) -> bool:
    """git obeys the repository that it finds, and an archive or a clone can bring one along."""
    situation, bounds = site.situation, site.situation.bounds
    folder = site.locate(".").real
    program = installed_path("git", site)
    if not places.in_workspace(folder, bounds) or not program or not is_installed("git", site):
        return False
    repository = situation.repository(folder, program)
    if repository is None:
        return False
    for role, operand in call.operands:
        # git takes a remote that it does not know for a folder, and compares any two folders outside a repository.
        if role == "remote" and any(site.exists(site.locate(operand.text + end)) for end in ("", ".git")):
            return False
        if role == "revision" and not (repository.top and is_below(site.locate(operand.text).real, [repository.top])):
            return False
    if not repository.top:
        return True
    if not git_commands.runs_nothing(repository):
        part.does_more = "this repository's settings can make git run other programs"
        return any(is_below(root.real, [repository.top]) for root in bounds.workspace)
    if not places.in_workspace(repository.top, bounds) or places.holds_private(repository.top, bounds):
        part.does_more = "the repository reaches beyond the workspace"
    return True


def _judge_test(arguments: list[Argument], part: Part, site: Site) -> bool:
    # `-v` evaluates an array's index, and so runs commands. Hence nothing may turn out to be an operator.
    if any(
        not a.is_known or a.may_be_flag or (a.text.startswith("-") and a.text not in reading_programs.TEST_OPERATORS)
        for a in arguments
    ):
        return False
    part.readings += [site.reading(argument.text) for argument in arguments]
    return True


def _judge_find(arguments: list[Argument], part: Part, site: Site) -> bool:
    ahead, starts = arguments[::-1], []
    while ahead and ahead[-1].is_known and not ahead[-1].may_be_flag and ahead[-1].text[:1] not in "-(!":
        starts.append(ahead.pop().text)
    if any(argument.kind != "literal" for argument in ahead):
        return False
    words = [argument.text for argument in ahead]
    inner = Part(part.text)
    names: list[str] = []
    search, all_must_hold = Search(), True
    while words:
        word = words.pop()
        if word in reading_programs.FIND_SWITCHES:
            all_must_hold = all_must_hold and word not in ("!", "-not", "-o", "-or")
        elif word in reading_programs.FIND_TESTS and words:
            value = words.pop()
            if word == "-name" and not search.opens_files and not re.search(r"[\[\\]", value):
                names.append(value)
        elif word == "-newer" and words:
            inner.readings.append(site.reading(words.pop()))
        elif word == "-exec" and _judge_executed(words, inner, site):
            search = Search(opens_files=True, follows_links=True)
        else:
            return False
    search = replace(search, only_names=tuple(names) if all_must_hold else ())
    part.readings += inner.readings + [site.reading(start, search) for start in starts or ["."]]
    return True


def _judge_executed(ahead: list[str], part: Part, site: Site) -> bool:
    """Take the command of `find -exec` from `ahead`. It must be a plain reader, with `{}` as its last file."""
    words: list[str] = []
    while ahead and ahead[-1] != ";" and words[-1:] != ["{}"]:
        words.append(ahead.pop())
    if len(words) < 2 or words.pop() != "{}" or not ahead or ahead.pop() not in (";", "+") or "{}" in "".join(words):
        return False
    form, found = FORMS.get(words[0], (Form("runs"),))[0], Argument("/dev/null")
    call = fit(form, [*map(Argument, words[1:]), found])
    if not call or not form.no_flag_acts or call.operands[-1:] != [("path", found)] or call.has(form.searches_with):
        return False
    if form.searches and not form.searches_with:
        return False
    _add_paths(form, call, part, site)
    return is_installed(words[0], site)
