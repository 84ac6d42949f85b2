"""How often a user who always picks "always allow" is asked. No command is run.

    python -m tests.bench.approvals FILE [PROJECT ...]

Each line of FILE is JSON with a `command` whose workspace is /project, and a `project` that groups the commands.
"""

import json
import os
import sys
from collections import defaultdict

from bridge.permissions.actions import RunCommand
from bridge.permissions.policy import decide
from bridge.permissions.situation import Bounds, FoundBelow, GitFacts, Situation
from bridge.sandbox.view import View
from bridge.workspace.paths import Place

ROOT = "/project"
SHOWN = [ROOT, "/usr", "/bin", "/etc"]
SETTINGS = {
    "auto": {"mode": "auto", "view": View("/home/user", "/scratch", True, SHOWN)},
    "auto, with no private /tmp": {"mode": "auto", "view": View("/home/user", "/scratch", False, SHOWN)},
    "ask, with no sandbox": {"mode": "ask"},
}


class PlainDisk:
    """A project with no links and no secrets, in which every path that a command names exists."""

    def real_path(self, path):
        return os.path.normpath(path)

    def exists(self, path):
        return not path.startswith("/tmp/") and os.path.basename(path) not in ("origin", "origin.git")

    def is_folder(self, path):
        return "." not in os.path.basename(path)

    def has_other_names(self, path):
        return False

    def names_in(self, folder):
        return []

    def find_program(self, name, folders):
        return f"/usr/bin/{name}"

    def found_below(self, folder):
        return FoundBelow()

    def holds_token(self, path):
        return False

    def committed(self, paths):
        return set()

    def has_filtered_files(self, top):
        return False

    def unstaged(self, top, paths, with_new):
        return []

    def text(self, path):
        return "A message"

    def run_from_outside(self):
        return []

    def unignored(self, folder):
        return []

    def run_through(self, folder):
        return []

    def repository(self, folder):
        return GitFacts(ROOT)


def rulings(commands, **setting):
    """For the commands of one project, in their order."""
    rules = []
    for command in commands:
        situation = Situation(
            rules=rules,
            bounds=Bounds((Place(ROOT, ROOT),)),
            disk=PlainDisk(),
            environment={"HOME": "/home/user", "PATH": "/usr/bin", "TMPDIR": "/tmp"},
            **setting,
        )
        yield (ruling := decide(RunCommand(command), situation))
        rules += ruling.always_allow.rules if ruling.always_allow else ()


def read_projects(file, only=()):
    projects = defaultdict(list)
    with open(file, encoding="utf-8-sig") as lines:
        for entry in map(json.loads, filter(str.strip, lines)):
            if not only or str(entry.get("project")) in only:
                projects[entry.get("project")].append(entry["command"])
    return list(projects.values())


def print_ask_rates(file, only=()):
    projects = read_projects(file, only)
    total = sum(map(len, projects))
    if not total:
        sys.exit(f"{file} holds no commands" + (" of those projects." if only else "."))
    for name, setting in SETTINGS.items():
        found = [ruling for commands in projects for ruling in rulings(commands, **setting)]
        asked, left = sum(each.verdict == "ask" for each in found), sum(not each.access for each in found)
        print(f"{name:28} of {total}, {asked} ask ({asked / total:.1%}) and {left} run unconfined ({left / total:.1%})")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print_ask_rates(sys.argv[1], sys.argv[2:])
