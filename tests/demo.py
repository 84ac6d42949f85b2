"""`task demo`: one turn through the frozen executable and real rpi. The model and the answers are scripted."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import tools
from tests.support.home import Home, write
from tests.support.model import Model, Think, call

PROMPT = "Fix the typo in greet.sh"
ANSWERS = (3, 1)  # The last is needed only where there is no sandbox.


def main():
    model = Model()
    model.script(
        [Think("I should find it first."), call("bash", command="grep -rn Helo .")],
        ["The greeting is misspelt.", call("edit", path="greet.sh", edits=[{"oldText": "Helo", "newText": "Hello"}])],
        call("bash", command="sh greet.sh"),
        "Fixed: it now prints the right greeting.",
    )
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder), model.url, tools.need(tools.RPI))
        write(home.project / "greet.sh", 'echo "Helo, world"\n')
        command = [*tools.bridge_command(), "--ask", PROMPT]
        print(f'\n$ rpi-acp-bridge --ask "{PROMPT}"', flush=True)
        if sys.platform == "win32":  # No pseudo-terminal to type into, so you answer.
            return subprocess.run(command, cwd=home.project, env=home.env, check=False).returncode
        from tests.support.terminal import converse

        return converse(command, home, [("Your choice: ", f"{number}\n") for number in ANSWERS], echo=True)[0]


if __name__ == "__main__":
    sys.exit(main())
