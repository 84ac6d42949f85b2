"""`task soak`: many sessions at once, with random cancels, closes, reloads, hand-overs, undos and killed children.

Half of the sessions are in `auto`, so their commands are confined. Each has a repository of its own. Some turns reach
a host, start a server or a sub-agent, or commit.
"""

import random
import re
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from tests.support import tools
from tests.support.editor import ASK, ZED, Editor, Failure, Thread, choose, eventually, selected
from tests.support.home import Home, write
from tests.support.internet import Internet
from tests.support.model import Model, call, text_of
from tests.support.packages import URL
from tests.support.processes import alive, descendants, rpis, started_in

SESSIONS, ROUNDS, TURNS_A_ROUND = 50, 12, 5
AT_ONCE = 16  # With all 50 in a turn, two cores are so far behind that a hand-over runs out of time.
DISTURBANCES = {"none": 48, "cancel": 18, "close": 7, "reload": 7, "kill": 6, "hand over": 7, "undo": 7}
# A longer history takes more memory to replay, and the allocator keeps it. So that this is not taken for a leak, the
# sessions are replaced by new ones this often, and memory is compared only between rounds with histories of one length.
ROUNDS_A_SESSION = 2
# In the second half. glibc gives each thread a heap, and the gaps in those alone add about 6 MB in that time.
MAX_GROWTH_BYTES = 10e6
SUB_TASK, FETCH = "Fetch the word", f"curl -fsS {URL}/word"
MORE_WORK = {  # By the last digit of the turn's number.
    "1": [call("bash", command=FETCH)],
    "3": [
        call("bash", command="perl -MIO::Socket -e '$s = IO::Socket::INET->new(Listen => 1); sleep'", background=True)
    ],
    "5": [call("agent", description="Fetch", prompt=SUB_TASK)],
    "7": [call("bash", command="git commit -q --allow-empty -m Work")],
}


def reply(request):
    prompts = [text_of(message) for message in request["messages"] if message["role"] == "user"]
    if SUB_TASK in prompts[0]:
        return "report" if request["messages"][-1]["role"] == "tool" else call("bash", command=FETCH)
    tag = re.findall(r"<\d+-\d+>", "".join(prompts))[-1]  # Our notes to the model may come before or after it.
    words = [f"{tag} " * 20, lambda: time.sleep(0.02), tag]
    if tag not in text_of(request["messages"][-1]) or request["messages"][-1]["role"] == "tool":
        return words
    name = tag.strip("<>")
    calls = [call("bash", command=f"echo '{tag}' | tee {name}.log"), call("write", path=name, content=tag)]
    return [*words, *calls, *MORE_WORK.get(name[-1], ())]


def allow_all(question):
    """Under this load a command lasts long enough for /undo to ask whether its change is the user's."""
    is_about_undo = any(each["optionId"] == "all" for each in question["options"])
    return selected("all") if is_about_undo else choose("allow_once")(question)


def disturb(thread, disturbance):
    if disturbance == "cancel":
        thread.cancel()
    elif disturbance == "close":
        thread.call("session/close")
    elif disturbance == "kill":
        for rpi in rpis(thread.editor):
            with suppress(psutil.Error):
                if any(thread.id in word for word in rpi.cmdline()):
                    rpi.kill()


def take_turn(thread, tag, chance, project, other_editor):
    disturbance = chance.choices(list(DISTURBANCES), DISTURBANCES.values())[0]
    if disturbance == "hand over":
        other_editor.load(thread, cwd=str(project))
    request = thread.start(tag)
    time.sleep(chance.random() * 0.5)
    disturb(thread, disturbance)
    if disturbance == "reload":
        thread.editor.load(thread, cwd=str(project))
    try:
        outcome = thread.finish(request)
    except Failure as failure:
        outcome = failure.kind
    allowed = {"cancel": ["cancelled"], "close": ["cancelled"], "kill": ["agent_exited", "agent_unavailable"]}
    assert outcome in ("end_turn", *allowed.get(disturbance, ())), (disturbance, outcome)
    heard = set(re.findall(r"<\d+-\d+>", str(thread.updates("agent_message_chunk", "tool_call", "tool_call_update"))))
    assert all(each.split("-")[0] == tag.split("-")[0] for each in heard), f"cross-talk: {tag} heard {heard}"
    assert disturbance == "reload" or heard <= {tag}, f"{tag} heard another turn: {heard}"
    assert disturbance != "none" or thread.text.count(tag) == 42
    written = project / tag.strip("<>")
    assert written.read_text() == tag if written.exists() else outcome != "end_turn"
    if disturbance == "undo":
        assert thread.prompt("/undo") == "end_turn"
        assert not written.exists() and not written.with_suffix(".log").exists(), thread.text
    elif disturbance == "hand over":
        other_editor.call("session/close", sessionId=thread.id)
    elif disturbance in ("close", "kill"):
        thread.call("session/close")
        thread.editor.load(thread, cwd=str(project))
    return f"{disturbance}: {outcome}"


def main(seed):
    model, outcomes, samples = Model(), Counter(), []
    model.fallback = reply
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(AT_ONCE) as pool:
        home = Home(Path(folder), model.url, tools.need(tools.RPI))
        internet = Internet(home.root / "internet")
        internet.carry(urlsplit(model.url).port)
        write(internet.folder / "word", "word")
        write(home.home / ".gitconfig", "[user]\nname = A\nemail = a@example.com")
        command = internet.command(*tools.bridge_command())
        editor, other_editor = (Editor(command, home, internet.trust).initialize(ZED) for _ in range(2))
        editor.handlers[ASK] = allow_all
        python = psutil.Process(editor.process.pid).children()[0]
        projects = [write(home.project / str(number) / "README", "").parent for number in range(SESSIONS)]
        for project in projects:
            home.in_terminal("git init -q && git add . && git commit -qm First", project)
        ids = {}

        def renew(number):
            if number in ids:
                editor.call("session/delete", sessionId=ids[number])
            ids[number] = editor.open(cwd=str(projects[number])).id
            if number % 2:
                editor.call("session/set_mode", sessionId=ids[number], modeId="auto")

        def play(number, first):
            chance, thread = random.Random(f"{seed} {number} {first}"), Thread(editor, ids[number], {}, 0)
            tags = (f"<{number}-{turn}>" for turn in range(first, first + TURNS_A_ROUND))
            played = [take_turn(thread, tag, chance, projects[number], other_editor) for tag in tags]
            thread.call("session/close")  # Every round ends alike, so that its samples can be compared.
            editor.load(thread, cwd=str(projects[number]))
            return played

        try:
            for first in range(0, ROUNDS * TURNS_A_ROUND, TURNS_A_ROUND):
                if first % (ROUNDS_A_SESSION * TURNS_A_ROUND) == 0:
                    list(pool.map(renew, range(SESSIONS)))
                for played in pool.map(play, range(SESSIONS), [first] * SESSIONS):
                    outcomes.update(played)
                model.requests.clear()
                time.sleep(2)  # Sessions that have just opened still list their commands.
                samples.append((python.memory_info().rss, python.num_fds(), len(alive(descendants(editor)))))
                print(
                    f"{outcomes.total():5} turns: %.1f MB, %d descriptors, %d processes"
                    % (samples[-1][0] / 1e6, *samples[-1][1:]),
                    flush=True,
                )
        finally:
            editor.close()
            other_editor.close()
        assert "Traceback" not in editor.log + other_editor.log, editor.log + other_editor.log
        eventually(lambda: not started_in(home), 5)
        assert not list(home.project.glob("*/.git/**/*.lock"))
        assert internet.requests
        internet.close()
    print(*(f"{count:5} {outcome}" for outcome, count in sorted(outcomes.items())), sep="\n")
    assert len({sample[1:] for sample in samples}) == 1, "descriptors or processes grew"
    assert samples[-1][0] - samples[ROUNDS // 2 - 1][0] < MAX_GROWTH_BYTES, "memory grew"
    print("No hang, no cross-talk, no growth.")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "0")
