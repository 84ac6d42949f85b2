"""Installs, connections and pages through the sandbox's network, beside the same in the user's shell."""

import random
import shutil
import subprocess
import sysconfig
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from tests.bench.client import Client, commands, world
from tests.bench.report import at_most, interleaved, show
from tests.support import packages
from tests.support.home import write
from tests.support.internet import Internet
from tests.support.model import bash
from tests.support.packages import HOST, URL

_FILES_A_PACKAGE = 40
_GOAL = 1.2


@contextmanager
def online(command=None):
    """Gives a home, its internet, and a function that times one turn in `auto`, with the packages' host allowed."""
    with world() as (home, model):
        internet = Internet(home.root / "internet")
        internet.carry(urlsplit(model.url).port)
        home.env |= internet.trust | packages.on_path(home.env)
        with Client(internet.command(*command or commands()["ours"]), home) as client:
            session = client.open()
            client.call("session/set_mode", sessionId=session, modeId="auto")
            client.prompt(session, f"/permissions allow --host {HOST}")

            def turn(step):
                model.script(step, "done")
                seconds = client.prompt(session)
                assert not model.heard("tool")[-1].startswith("tool error"), model.heard("tool")[-1]
                assert not client.questions
                model.requests.clear()
                return seconds

            yield home, internet, turn
        internet.close()


def _publish(internet, project, count):
    """Packages of pieces of real source. Gives each tool's command, which starts with an empty cache."""
    chance, names = random.Random(count), [f"package{number}" for number in range(count)]
    source = "".join(path.read_text() for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-h]*.py")))

    def files(folder):
        starts = (chance.randrange(len(source)) for _ in range(_FILES_A_PACKAGE))
        return {f"{folder}/{at}.txt": source[at : at + int(chance.lognormvariate(8, 1))] for at in starts}

    for name in names:
        packages.publish_wheel(internet, name, files(name))
        packages.publish_tarball(internet, name, files("package"))
    write(project / "package.json", {"dependencies": dict.fromkeys(names, "1")})
    write(project / "requirements.txt", "\n".join(names))
    python = f"install -q --target .venv/site-packages --index-url {URL}/simple -r requirements.txt"
    return {
        "npm": f"npm install --no-audit --no-update-notifier --no-package-lock --registry {URL}/npm/ --cache .venv/c",
        "pip": f"python3 -m pip --disable-pip-version-check --no-cache-dir {python}",
        "uv": f"uv --no-cache pip {python}",
    }


def installs():
    def afresh(install):
        for name in ("node_modules", ".venv"):
            shutil.rmtree(home.project / name, ignore_errors=True)
        return install()

    def in_shell(command):
        began = time.monotonic()
        subprocess.run(
            internet.command("env", f"--chdir={home.project}", "bash", "-c", command),
            cwd=home.project,
            env=home.env,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        return time.monotonic() - began

    for count in (20, 200):
        with online() as (home, internet, turn):
            for tool, command in _publish(internet, home.project, count).items():
                runs = {"ours": partial(turn, bash(command)), "shell": partial(in_shell, command)}
                times = interleaved(5, **{name: partial(afresh, run) for name, run in runs.items()})
                label = f"A whole turn in which {tool} installs {count} packages"
                at_most(label, times["ours"], f"the shell ({times['shell'] * 1000:.0f} ms)", times["shell"], _GOAL)
            show("The next turn, with a command that does nothing", turn(bash("eval true")))
