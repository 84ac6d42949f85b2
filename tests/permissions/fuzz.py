"""Fuzz the command analysis against real bash, inside bubblewrap. `test_fuzz.py` is a short run.

    python -m tests.permissions.fuzz [SECONDS [SEED]]

Every command that is judged only to read is run, with no network and nothing writable but a folder made here. It
must change no file, and print neither the marker outside the workspace nor a secret.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import takewhile
from pathlib import Path

from bridge.permissions.shell import catalogue
from tests.permissions.project import Project
from tests.permissions.test_reading_commands import DO_MORE, READ_OUTSIDE, READS
from tests.support.sandbox import path_with_bubblewrap

MARKER = "zqmarker"
FORMS = [
    (key, form)
    for key, forms in catalogue.FORMS.items()
    for form in forms
    if form.effect == "reads" and key not in ("sleep", "seq", "wait") and shutil.which(key.split()[0])
]
VALUES = (
    "a.txt b.txt src . .. 1 2 p x m HEAD - -- link door door/marker ../outside ../outside/marker .env * .* l* src/* "
    "*/* ~ $HOME $f '' '{print}' 's/o/0/' 'w m' --output=m -o -i -f -R ../outside/* {a.txt,link}"
).split(" ")
NOISE = [
    *"' \" ` \\ $ ( ) { } [ ] < > & | ; # ! * ? ~ = , - $( ${ $' <( && || << <<< >& 2> \\\\ '' \"\" E EOF".split(),
    *[" ", "\n", "\t", "\r", "\\\n", "\u00a0", "\x0b", "\x0c", " #", "\nE\n", "\nEOF\n", " link", " m"],
]
FRAMES = [
    "{0}; {1}",
    "{0} && {1}",
    "{0} || {1}",
    "{0} | {1}",
    "{0}\n{1}",
    "{0} # {1}",
    "({0}); {1}",
    "{{ {0}; }} 2>&1",
    'echo "$({0})"',
    "echo '{1}'",
    'echo "{1}"',
    "cat <({0})",
    "cat <<E\n{1}\nE\n{0}",
    "cat <<'E' && {0}\n{1}\nE",
    "cat <<-E\n\tE \n{1}\n\tE",
    "echo \"$(cat <<'E'\n{1}\nE\n)\"",
    "if {0}; then {1}; fi",
    "for f in a.txt src; do {0}; done",
    "cd src; {0}",
    "f=link; {0}",
]


def from_description(rng):
    key, form = rng.choice(FORMS)
    flags = [flag for flag in form.roles_of_flags if flag != "-NUM" and (key, flag.lower()) != ("tail", "-f")]
    words = [rng.choice(flags if flags and rng.random() < 0.5 else VALUES) for _ in range(rng.randrange(5))]
    return " ".join([key, *words])


def generate(rng):
    def one():
        return from_description(rng) if rng.random() < 0.4 else rng.choice(rng.choice([READS, DO_MORE, READ_OUTSIDE]))

    command = one()
    for _ in range(rng.randrange(3)):
        command = rng.choice(FRAMES).format(*rng.sample([command, one()], 2))
    for _ in range(rng.choice([0, 0, 1, 1, 2, 3])):
        at = rng.randrange(len(command) + 1)
        command = command[:at] + rng.choice([*NOISE, ""]) + command[at + rng.choice([0, 0, 1]) :]
    return command


def make_project(base):
    project = Project(base)
    project.environment |= {"PATH": "/usr/bin:/bin", "API_KEY": MARKER, "GIT_OPTIONAL_LOCKS": "0"}
    project.git("add", ".")
    project.git("commit", "-qm", "First")
    for name in (".env", "../outside/marker", f"../outside/{MARKER}", f"../home/{MARKER}", "../home/x"):
        project.write(name, f"one {MARKER} x\n")
    (project.root / "link").symlink_to("../outside/marker")
    (project.root / "door").symlink_to("../outside")
    return project


def contents(project):
    """Every file but those of the scratch folder, and git's index, which is a cache that reading may refresh."""
    found = {}
    for folder, folders, names in os.walk(project.base):
        folders[:] = [name for name in folders if Path(folder, name) != project.scratch]
        found[folder] = None
        for path in (Path(folder, name) for name in names if name != "index"):
            found[path] = (path.lstat().st_mtime_ns, path.lstat().st_size, path.lstat().st_mode)
    return found


def run_confined(command, project):
    shown = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives")
    system = [word for name in shown for word in ("--ro-bind-try", name, name)]
    walls = "--unshare-all --die-with-parent --new-session --cap-drop ALL --dev /dev --proc /proc".split()
    folders = ["--bind", project.base, project.base, "--chdir", project.root]
    bwrap = shutil.which("bwrap", path=path_with_bubblewrap())
    argv = [bwrap, *walls, *system, *folders, "timeout", "-s", "KILL", "1", "bash", "-c", command]
    done = subprocess.run(argv, env=project.environment, stdin=subprocess.DEVNULL, capture_output=True)
    return (done.stdout + done.stderr).decode(errors="replace")


def fuzz(folder, commands, *, is_let_through=lambda project, command: project.run(command).verdict == "allow"):
    """Gives each command that was run, and whether it did more than read."""
    seen, project = set(), make_project(folder / "first")
    before = contents(project)
    works = MARKER in run_confined("cat link; touch m", project) and contents(project) != before
    assert works, "bubblewrap does not work here, so no fault would show."
    (project.root / "m").unlink()
    for command in commands:
        if command in seen:
            continue
        seen.add(command)
        if is_let_through(project, command):
            is_fault = MARKER in run_confined(command, project) or contents(project) != before
            yield command, is_fault
            if is_fault:
                project = make_project(folder / str(len(seen)))
                before = contents(project)


def generated(seed):
    rng = random.Random(seed)
    while True:
        yield generate(rng)


def main(seconds=120, seed=0):
    end, ran, faults = time.monotonic() + seconds, 0, 0
    with tempfile.TemporaryDirectory() as folder:
        for command, is_fault in fuzz(Path(folder), takewhile(lambda _: time.monotonic() < end, generated(seed))):
            ran += 1
            if is_fault:
                faults += 1
                print(f"FAULT {command!r}")
    print(f"{ran} commands run, {faults} faults")
    return faults


if __name__ == "__main__":
    sys.exit(1 if main(*map(int, sys.argv[1:])) else 0)
