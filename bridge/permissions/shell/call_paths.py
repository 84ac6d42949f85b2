"""The files that a described call reads and writes."""

import re

from bridge.permissions.shell.description import PATH_ROLES, Call, Form
from bridge.permissions.shell.parts import Part, Search, Site


def add_paths(form: Form, call: Call, part: Part, site: Site) -> None:
    search = _search(form, call)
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
    reading = site.looking_at if form.opens_no_file else site.reading
    part.readings += [reading(path, search) for path in dict.fromkeys(paths) if path != "/dev/null"]


def _search(form: Form, call: Call) -> Search | None:
    if not form.searches or (form.searches_with and not call.has(form.searches_with)):
        return None
    names = tuple(value.text for role, value in call.values if role == "names")
    skipped = tuple(value.text for role, value in call.values if role == "skipped")
    # An exclusion, a folder or braces change which files the other patterns let through.
    is_plain = not call.has("--iglob -t --type") and not re.search(r"[!/{\[\\]", "".join(names + skipped))
    return Search(
        opens_files=form.searches != "names",
        follows_links=form.searches == "links" or call.has(form.follows_with),
        skips_hidden=bool(form.skips_hidden_without) and not call.has(form.skips_hidden_without),
        only_names=names if is_plain and not skipped else (),
        skipped_names=skipped if is_plain and not names else (),
    )
