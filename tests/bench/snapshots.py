"""What checkpoints add to a writing command, beside a git repository of its own as other agents keep one."""

import random
import statistics
import subprocess
import sysconfig
import time
from functools import partial
from pathlib import Path

from tests.bench.client import Client, commands, each_command, world
from tests.bench.report import compare
from tests.support.home import write
from tests.support.model import call

ROUNDS = 10
WRITES = "echo {} > changed"
READS = "echo {}"


def _fill(project, files):
    """Pieces of real source, of sizes as uneven as in real projects."""
    chance, library = random.Random(files), Path(sysconfig.get_path("stdlib"))
    source = b"".join(path.read_bytes() for path in sorted(library.glob("*.py")))
    for number in range(files):
        at, size = chance.randrange(len(source)), int(chance.lognormvariate(7.5, 1.2))
        write(project / f"p{number // 500}" / f"m{number // 12}" / f"{number}.py", source[at : at + size])
    subprocess.run(["sync"], check=True)
    time.sleep(2)  # Until then, the files' times are too fresh to be trusted.


def _megabytes(folder):
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) / 1024


def _peer(home):
    """The first command, a later one, and the disk. Each command lies between two snapshots."""
    env = home.env | {"GIT_DIR": str(home.root / "peer"), "GIT_WORK_TREE": str(home.project)}

    def git(*arguments):
        subprocess.run(["git", *arguments], cwd=home.project, env=env, stdout=subprocess.DEVNULL, check=True)

    def command(number):
        began = time.monotonic()
        for _ in range(2):
            git("add", "-A")
            git("write-tree")
            write(home.project / "changed", str(number))
        return time.monotonic() - began

    git("init", "-q")
    first, *later = map(command, range(ROUNDS + 1))
    return first, statistics.median(later), _megabytes(home.root / "peer")


def _ours(home, model, files, first, later):
    with Client(commands()["ours"], home, "--start-mode", "auto") as client:
        session = client.open()
        timed = partial(each_command, client, model, session)

        def whole_turn(command):
            model.script(call("bash", command=command.format(time.monotonic())), "done")
            return client.prompt(session)

        compare(f"The first writing command, among {files:,} files", whole_turn(WRITES), "git", first, 2)
        for label, thinking_s in (("thinks for 0.5 s", 0.5), ("answers at once", 0)):
            reading, writing = (timed(command, thinking_s) for command in (READS, WRITES))
            compare(f"A later one, if the model {label}", writing - reading, "git", later, 2)
        for label, thinking_s in (("thinks for 0.5 s", 0.5), ("answers at once", 0)):
            times = []
            for _ in range(5):
                time.sleep(1)  # The user types.
                times.append(timed(WRITES, thinking_s, count=1) - reading)
            compare(f"A turn's first, if the model {label}", statistics.median(times), "git", later, 2)
        assert client.questions == 0


def snapshots():
    for files in (5_000, 50_000):
        with world() as (home, model):
            _fill(home.project, files)
            first, later, disk = _peer(home)
            subprocess.run(["sync"], check=True)
            _ours(home, model, files, first, later)
            print(f"{'The store':<58}{_megabytes(home.agent / 'acp/checkpoints'):>10.0f} MB  git {disk:.0f} MB")
