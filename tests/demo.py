"""`task demo`: one turn through the frozen executable and real rpi. The model and the answers are scripted."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import tools
from tests.support.home import Home, write
from tests.support.model import Model, Think, call

PROMPT = "Fix the typo in greet.sh, and commit it"
SCRIPT = 'echo "Helo, world"\ncurl -s https://stats.example.test || true\n'
GIT_STEPS = ("init -qb main", "config user.name Demo", "config user.email demo@example.com", "add .", "commit -qm Add")


def answers(home):
    """The edit is allowed with a switch to Auto. With no sandbox, each command then asks, in place of the host."""
    doctor = subprocess.run([*tools.bridge_command(), "--doctor"], env=home.env, capture_output=True, check=False)
    return (3, 3) if b"ok    sandbox" in doctor.stdout else (3, 1, 1)


def main():
    model = Model()
    model.script(
        [Think("I should find it first."), call("bash", command="grep -rn Helo .")],
        ["The greeting is misspelt.", call("edit", path="greet.sh", edits=[{"oldText": "Helo", "newText": "Hello"}])],
        call("bash", command="sh greet.sh"),
        call("bash", command='git commit -qam "Fix the greeting"'),
        "It now prints the right greeting, and the fix is committed.",
    )
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder), model.url, tools.need(tools.RPI))
        write(home.project / "greet.sh", SCRIPT)
        for step in GIT_STEPS:
            subprocess.run(["git", *step.split()], cwd=home.project, env=home.env, check=True)
        command = [*tools.bridge_command(), "--ask", PROMPT]
        print(f'\n$ rpi-acp-bridge --ask "{PROMPT}"', flush=True)
        if sys.platform == "win32":  # No pseudo-terminal to type into, so you answer.
            return subprocess.run(command, cwd=home.project, env=home.env, check=False).returncode
        from tests.support.terminal import converse

        return converse(command, home, [("Your choice: ", f"{number}\n") for number in answers(home)], echo=True)[0]


if __name__ == "__main__":
    sys.exit(main())
