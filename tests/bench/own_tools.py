"""The bridge's own tools, the sandbox and the checkpoints."""

import re
import sys
import time
from functools import partial
from statistics import median

from tests.bench.client import TERMINALS, Client, commands, interfaces, world
from tests.bench.report import bounded, compare, interleaved, show
from tests.support.home import write
from tests.support.model import call

READS, MAY_WRITE = "true", "eval true"  # As the policy sees them.
_TICKING = "import time\nfor _ in range(12): print('<%.6f>' % time.monotonic(), flush=True); time.sleep(0.25)"


def per_call(client, model, session, command, count=20):
    model.script(*(call("bash", command=command) for _ in range(count)), "done")
    return client.prompt(session) / count


def output():
    def delay(name):
        with Client(commands()[name], home, can=TERMINALS) as client:
            model.script(call("bash", command=f"{sys.executable} -S tick.py"), "done")
            client.prompt(client.open())
            first_seen = {}
            for when, lines in client.chunks:
                for stamp in re.findall(rb"<(\d+\.\d{6})>", lines):
                    first_seen.setdefault(stamp, when - float(stamp))
            assert len(first_seen) == 12
            return median(first_seen.values())

    with world() as (home, model):
        write(home.project / "tick.py", _TICKING)
        times = interleaved(3, **{name: partial(delay, name) for name in ("ours", "Rust")})
        compare("A command's line of output reaches the editor", times["ours"], "Rust", times["Rust"], 50)


def fill(project, files):
    for number in range(files):
        write(project / str(number % 50) / str(number % 2000) / f"{number}.py", f"number = {number}\n" * 40)
    for name in (".git/config", ".env", ".vscode/settings.json"):
        write(project / name, "")
    time.sleep(2)  # Until then, the files' times are too fresh to be trusted.


def safeguards():
    """Two bridges take turns, and differ only in the thing that is measured."""

    def bridge(mode, **env):
        return Client(commands()["ours"], home, "--start-mode", mode, env=env)

    for files in (20, 20_000):
        with world() as (home, model):
            fill(home.project, files)
            with bridge("auto") as confined, bridge("bypass", RPI_ACP_NO_SANDBOX="1") as plain:

                def timed(client, command):
                    session = client.open()
                    per_call(client, model, session, command, 1)  # The first snapshot, and the sandbox's self-test.
                    return partial(per_call, client, model, session, command, 10)

                times = interleaved(
                    7,
                    reading=timed(confined, READS),
                    plain_reading=timed(plain, READS),
                    writing=timed(confined, MAY_WRITE),
                    plain_writing=timed(plain, MAY_WRITE),
                )
        for kind in ("reading", "writing"):
            added = times[kind] - times[f"plain_{kind}"]
            bounded(f"Confining a {kind} command, among {files:,} files", added, 0.015)
        # A command that may write is between two snapshots.
        bounded(f"A snapshot among {files:,} files", (times["writing"] - times["reading"]) / 2, 0.1)


def _at_size(command, scale):
    """Seconds for each piece of work, by its name with {} where its size goes."""
    times = {}

    def turn(name, size, *replies, text="go"):
        model.script(*replies, *(["done"] if replies else []))
        times[name] = f"{size:,}", client.prompt(session, text)
        model.requests.clear()

    with world() as (home, model):
        home.settings(compaction={"enabled": False})
        rules = [{"reach": "command", "value": f"./tool {number}", "allow": True} for number in range(100 * scale)]
        write(home.agent / "acp" / "permissions.json", {"version": 1, "projects": {str(home.project): rules}})
        lines = "".join(f"line {number} of the text\n" for number in range(25_000 * scale))
        write(home.project / "large.txt", lines)
        with Client(command, home, can=TERMINALS) as client:
            session = client.open()
            client.call("session/set_mode", sessionId=session, modeId="auto")
            turn("", 0, call("bash", command=MAY_WRITE))
            edit = call("edit", path="large.txt", edits=[{"oldText": "line 20000 of", "newText": "LINE"}])
            turn("An edit of a file of {} lines", 25_000 * scale, edit)
            heredoc = f"cat > notes.txt <<'END'\n{lines[: 50_000 * scale]}\nEND"
            turn("A here-document of {} bytes", 50_000 * scale, call("bash", command=heredoc))
            turn("A command, with {} rules", 100 * scale, call("bash", command="ls"))
            making = f"mkdir many; for n in $(seq {100 * scale}); do echo $n > many/$n; done"
            turn("A command that makes {} files", 100 * scale, call("bash", command=making))
            for slash in ("/diff last", "/undo", "/redo"):
                turn(f"{slash} of {{}} files", 100 * scale, text=slash)
            assert len(list((home.project / "many").iterdir())) == 100 * scale

            session = client.open()
            client.call("session/set_mode", sessionId=session, modeId="auto")
            writes = [call("write", path="a.txt", content=f"{number}\n{lines[:5000]}") for number in range(30 * scale)]
            model.script(*(writes[at : at + 30] for at in range(0, len(writes), 30)), "done")
            client.prompt(session)
            client.call("session/close", sessionId=session)
            seconds = client.time("session/load", sessionId=session, cwd=str(home.project), mcpServers=[])
            times["Loading a history with {} diffs"] = f"{30 * scale}", seconds
    del times[""]
    return times


def sizes():
    for scale in (1, 10):
        times = {interface: _at_size(command, scale) for interface, command in interfaces().items()}
        ours = times.pop("executable")
        for name, (size, seconds) in ours.items():
            others = ", ".join(f"{interface} {each[name][1] * 1000:.0f} ms" for interface, each in times.items())
            show(name.format(size), seconds, others)
