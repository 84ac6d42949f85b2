"""Connections, pages, sub-agents, git and ignored folders, at their usual size and ten times that."""

import time

from tests.bench.client import Client, interfaces, world
from tests.bench.network import online
from tests.support.home import write
from tests.support.model import agent, bash, call
from tests.support.packages import HOST, URL


def _through_the_network(command, scale):
    with online(command) as (_, internet, turn):
        write(internet.folder / "word", "word")
        write(internet.folder / "large", bytes(20_000_000 * scale))
        write(internet.folder / "page.html", "<h2>Title</h2><p>Some <a href=/x>linked</a> text.</p>" * 1000 * scale)
        turn(bash(f"curl -fsS {URL}/word"))
        turn(call("web_fetch", url=f"{URL}/word"))
        many = f"curl -fsS -Z -H 'Connection: close' 'http://{HOST}/word?[1-{100 * scale}]' > /dev/null"
        yield "{} connections", 100 * scale, turn(bash(many))
        yield "A download of {} MB", 20 * scale, turn(bash(f"curl -fsS {URL}/large > /dev/null"))
        yield "web_fetch of {} KB of HTML", 53 * scale, turn(call("web_fetch", url=f"{URL}/page.html"))


def _in_the_project(command, scale):
    def turn(*steps, text="go"):
        model.script(*steps, *["done"] * bool(steps))
        return client.prompt(session, text)

    with world() as (home, model):
        write(home.project / ".gitignore", "data\n")
        for number in range(900 * scale):
            write(home.project / "data" / str(number % 30) / str(number), f"row {number}\n" * 100)
        home.in_terminal(
            "git init -qb main; git config user.name A; git config user.email a@example.com; git add .; "
            f"git commit -qm first; git branch base; for n in $(seq {20 * scale}); do echo $n > f$n; git add .; "
            "git commit -qm $n; done; git switch -q base; touch new; git add .; git commit -qm new; git switch -q main"
        )
        time.sleep(2)  # Until then, the files' times are too fresh to be trusted.
        with Client(command, home) as client:
            session = client.open()
            client.call("session/set_mode", sessionId=session, modeId="auto")
            yield "The first command, beside {} ignored files", 900 * scale, turn(bash("echo 2 > f1"))
            yield "git commit, beside {} commits", 20 * scale, turn(bash("git commit -qam two"))
            yield "Removing {} ignored files", 900 * scale, turn(bash("rm -r data"))
            yield "/undo of {} ignored files", 900 * scale, _undo(client, session)
            assert (home.project / "data/0/0").exists()
            yield "A rebase of {} commits", 20 * scale, turn(bash("git rebase -q base"))
            yield "/undo of a rebase of {} commits", 20 * scale, _undo(client, session)
            assert not (home.project / "new").exists()
            tasks = [f"task {number}" for number in range(min(scale, 8))]
            for task in tasks:
                model.script_for(task, bash("eval true"), "report")
            yield "{} sub-agents that each run a command", len(tasks), turn(list(map(agent, tasks)))


def _undo(client, session):
    client.answer = "all"
    try:
        return client.prompt(session, "/undo")
    finally:
        client.answer = None


def new_work():
    for name, command in interfaces().items():
        small, large = ([*_through_the_network(command, n), *_in_the_project(command, n)] for n in (1, 10))
        for (measure, few, quick), (_, many, slow) in zip(small, large, strict=True):
            label = f"{measure.format(f'{few:,}')} ({name})"
            print(f"{label:<58}{quick * 1000:>10.2f} ms  of {many:,}: {slow * 1000:.0f} ms", flush=True)
