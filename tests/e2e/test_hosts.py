"""A confined command reaches the hosts that the user allows, and stays confined."""

import pytest

from tests.support import packages
from tests.support.approvals import outcome, printed
from tests.support.editor import ASK, LATER, choose, eventually, shown_text
from tests.support.home import write
from tests.support.internet import DOMAIN, FAR, NEAR, relay
from tests.support.model import bash, call
from tests.support.packages import HOST, URL
from tests.support.undoing import say, undo_everything

pytestmark = pytest.mark.linux

CURL = f"curl -fsS {URL}/word"
OTHER = f"other.{DOMAIN}"


@pytest.fixture(autouse=True)
def _word(internet):
    write(internet.folder / "word", "installed")


def titles(thread):
    return [each["toolCall"]["title"].replace("\\", "") for each in thread.asked]


def ran(thread, model, step, answer="allow_once"):
    outcome(thread, model, step, answer)
    return model.heard("tool")[-1]


@pytest.mark.each_sandbox
@pytest.mark.parametrize("client", packages.CLIENTS)
def test_a_real_client_installs_confined_after_one_question(online, model, home, internet, client, on_seatbelt):
    command = packages.CLIENTS[client](internet, home.project)
    if on_seatbelt and client in ("cargo", "pnpm", "maven", "node_fetch"):  # They need mounts, or ignore the proxy.
        heard = ran(online(), model, command)
        assert (heard.startswith("tool error"), "`outside_sandbox: true`" in heard) == (True, True), heard
        return
    if client == "git":
        command = f"sh {write(home.project / 'script', f'cp -r first $TMPDIR && cd $TMPDIR && {command}')}"
    thread = online()
    assert "installed" in ran(thread, model, f"{command} && echo confined=$RPI_ACP_CONFINED")
    assert "confined=1" in model.heard("tool")[-1]
    assert titles(thread) == [f"Let commands connect to {HOST}?"]


@pytest.mark.each_sandbox
def test_a_rejected_host_is_not_even_looked_up_and_the_result_names_it(online, model, internet):
    thread = online()
    heard = ran(thread, model, f"{CURL}; {CURL} | tail -1", "reject_once")
    assert f"{HOST} was refused: the user did not allow it" in heard
    assert (len(thread.asked), internet.lookups, internet.requests) == (1, [], [])


def test_allowing_for_now_lasts_for_the_turn_and_always_for_the_project(online, model):
    thread = online()
    model.script(bash(CURL), bash(f"curl -fsS http://{HOST}/word"), "done")
    thread.prompt("go")
    assert (len(thread.asked), model.heard("tool")) == (1, ["installed"] * 2)
    assert outcome(thread, model, CURL, "allow_always") == "asks"
    assert printed(online(), model, CURL) == "installed"
    assert HOST in say(thread, "/permissions")
    assert outcome(thread, model, f"curl -fsS {URL}:8443/word") == "asks"
    thread.set("mode", "plan")
    assert outcome(thread, model, CURL) == "asks"


def test_hosts_that_are_named_ahead_are_asked_about_together(online, model, internet):
    internet.far.serve(FAR, 5432, lambda connection: connection.sendall(b"rows"))
    thread = online()
    command = f"{CURL}; cat < /dev/tcp/{OTHER}/5432; touch ran"
    assert ran(thread, model, bash(command, hosts=[f"{URL}/simple", f"{OTHER}:5432"])) == "installedrows"
    assert titles(thread) == [f"Let commands connect to {HOST} and {OTHER}:5432?"]


def test_a_command_whose_hosts_are_rejected_does_not_run(online, model, home):
    thread = online()
    assert "did not run" in ran(thread, model, bash("touch ran", hosts=[HOST]), "reject_once")
    assert not (home.project / "ran").exists()
    assert "in_progress" not in [each.get("status") for each in thread.updates()]


@pytest.mark.parametrize("host", ["localhost", "a b", "x:99999", ""])
def test_a_bad_name_in_hosts_is_explained(online, model, host):
    assert "`hosts`" in printed(online(), model, bash("true", hosts=[host]))


@pytest.mark.parametrize("address", ["127.0.0.1", NEAR, "169.254.0.9"])
def test_a_name_that_leads_to_this_machine_or_its_link_is_refused(online, model, internet, address):
    internet.names[OTHER] = [address]
    heard = ran(online(), model, f"curl -fsS http://{OTHER}/word")
    assert "leads to this machine or to a link-local address" in heard


def test_the_clock_stops_for_a_question_and_a_late_answer_is_not_wasted(online, model):
    thread = online()
    thread.editor.handlers[ASK] = lambda _: LATER
    gives_up = f"curl -fsS --max-time 2.5 {URL}/word || touch gave-up"
    model.script(bash(gives_up, timeout=2), bash(CURL), "done")
    prompt = thread.start("go")
    question = thread.wait_for_question()
    eventually((thread.editor.home.project / "gave-up").exists)
    thread.editor.answer(question, choose("allow_once")(question["params"]))
    thread.finish(prompt)
    first, second = model.heard("tool")
    assert ("run it again" in first.lower(), second, len(thread.asked)) == (True, "installed", 1)


def test_a_cancel_withdraws_the_question(online, model, internet):
    thread = online()
    thread.editor.handlers[ASK] = lambda _: LATER
    model.script(bash(CURL))
    prompt = thread.start("go")
    question = thread.wait_for_question()
    thread.cancel()
    assert thread.finish(prompt) == "cancelled"
    thread.editor.answer(question, choose("allow_always")(question["params"]))
    assert (outcome(thread, model, CURL), internet.requests) == ("asks", [])


def test_a_command_cannot_bury_the_user_in_questions(online, model):
    thread = online()
    heard = ran(thread, model, f"for n in $(seq 20); do curl -s http://h$n.{DOMAIN} > /dev/null; done", "reject_once")
    assert (len(thread.asked), "rejected several" in heard) == (3, True)


def test_between_turns_a_job_gets_only_what_rules_allow(online, model, home):
    thread = online()
    say(thread, f"/permissions allow --host {OTHER}")
    later = f"until [ -e go ]; do sleep 0.05; done; {CURL} > now; curl -s http://{OTHER}/word > always; touch done"
    model.script(bash(f"{later}; sleep 60", background=True), bash(CURL), "done")
    thread.prompt("go")
    assert "job 1 could use this too" in shown_text(thread.asked[0]["toolCall"])
    (home.project / "go").touch()
    eventually((home.project / "done").exists)
    assert [(home.project / name).read_text() for name in ("now", "always")] == ["", "installed"]
    assert len(thread.asked) == 1
    assert f"/permissions allow --host {HOST}" in say(thread, "/jobs").replace("\\", "")


@pytest.mark.each_sandbox
def test_secrets_and_a_host_are_asked_about_as_a_pair_in_either_order(online, model, home):
    thread = online()
    assert outcome(thread, model, CURL, "allow_always") == "asks"
    write(home.project / ".env", "KEY=abcdefghijklmnop")
    assert outcome(thread, model, CURL, "allow_always") == "asks"
    assert HOST in str(thread.asked) and ".env" in str(thread.asked) and len(thread.asked) == 1
    say(thread, f"/permissions allow --host {OTHER}")
    assert outcome(thread, model, f"curl -s http://{OTHER}/word", "allow_always") == "asks"
    assert titles(thread) == [f"Let commands connect to {OTHER}, although they can read .env?"]
    assert printed(thread, model, f"{CURL}; curl -s http://{OTHER}/word") == "installed" * 2


def test_rules_for_hosts_take_a_domain_and_a_rejection_wins(online, model):
    thread = online()
    say(thread, f"/permissions allow --everywhere --host *.{DOMAIN}")
    say(thread, f"/permissions reject --host {OTHER}")
    assert printed(thread, model, CURL) == "installed"
    assert "a rule rejects" in printed(thread, model, f"curl -fsS http://{OTHER}:8080/word")


def test_the_users_own_proxy_is_used_and_cannot_be_reached_directly(online, model, internet):
    tunnels = []

    def proxy(connection):
        tunnels.append(connection.recv(4096).split()[1])
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        relay(connection, internet.near.connect(FAR, 443))

    internet.near.serve("127.0.0.1", 3128, proxy)
    thread = online(env={"https_proxy": "http://localhost:3128"})
    assert (ran(thread, model, CURL), tunnels) == ("installed", [f"{HOST}:443".encode()])
    assert "installed" not in printed(thread, model, f"{CURL} --proxy http://localhost:3128")
    assert len(tunnels) == 1


def test_a_service_on_localhost_is_asked_about_like_a_host(online, model, internet):
    internet.near.serve("127.0.0.1", 5432, lambda connection: connection.sendall(b"rows"))
    thread = online()
    assert "rows" not in ran(thread, model, "cat < /dev/tcp/localhost/5432", "reject_once")
    assert ran(thread, model, "cat < /dev/tcp/localhost/5432") == "rows"
    assert titles(thread) == ["Let commands connect to localhost:5432?"]


PRIVATE = f"https://someone:hunter2hunter2@{HOST}"


@pytest.mark.each_sandbox
@pytest.mark.parametrize(
    ("client", "file", "text", "env"),
    [
        ("pip", "~/.config/pip/pip.conf", f"[global]\nindex-url = {PRIVATE}/simple", {}),
        ("pip", "", "", {"PIP_INDEX_URL": f"{PRIVATE}/simple"}),
        ("pip", "~/work/pip.ini", f"[global]\nindex-url = {PRIVATE}/simple", {"PIP_CONFIG_FILE": "~/work/pip.ini"}),
        ("uv", "", "", {"UV_DEFAULT_INDEX": f"{PRIVATE}/simple"}),
        ("npm", "~/.npmrc", f"registry={URL}/npm/\n//{HOST}/npm/:_authToken=hunter2hunter2", {}),
        ("npm", ".npmrc", f"registry={URL}/npm/\n//{HOST}/npm/:_authToken=hunter2hunter2", {}),
        ("pnpm", "~/.config/pnpm/rc", f"registry={URL}/npm/\n//{HOST}/npm/:_authToken=hunter2hunter2", {}),
    ],
)
def test_a_private_index_is_used_without_its_token(online, model, home, internet, client, file, text, env, on_seatbelt):
    command = packages.CLIENTS[client](internet, home.project)
    command = command.replace(f"--index-url {URL}/simple", "").replace(f"--registry {URL}/npm/", "")
    if file:
        write(home.project / file.replace("~", str(home.home)), text)
    thread = online(env={name: value.replace("~", str(home.home)) for name, value in env.items()})
    thread.editor.handlers[ASK] = lambda asked: choose("allow_once" if HOST in str(asked) else "reject_once")(asked)
    model.script(bash(f"{command}; env"), "done")
    thread.prompt("go")
    if on_seatbelt and client == "pnpm":
        assert "pnpm/rc', which holds a token" in model.heard("tool")[-1]
    else:
        assert "installed" in model.heard("tool")[-1] and set(internet.lookups) == {HOST}
    assert "hunter2" not in model.heard("tool")[-1] and "uthorization" not in str(internet.requests)


@pytest.mark.parametrize("install", ["npm install --registry", f"python3 -m pip download --trusted-host {HOST} x -i"])
def test_an_index_that_needs_a_token_fails_and_the_result_says_so(online, model, home, internet, install):
    internet.far.serve(FAR, 81, lambda each: each.recv(4096) and each.sendall(b"HTTP/1.0 401 Unauthorized\r\n\r\n"))
    write(home.project / "package.json", {"dependencies": {"tiny": "1"}})
    heard = ran(online(), model, f"{install} http://{HOST}:81 2>&1 | tail")
    assert "hides the user's tokens" in heard and "outside_sandbox" in heard


@pytest.mark.parametrize("client", ["npm", "pnpm", "uv", "go", "cargo"])
def test_the_terminal_and_the_sandbox_go_on_from_each_others_installs(online, model, home, internet, client):
    command = packages.CLIENTS[client](internet, home.project)
    thread = online()
    for _ in range(2):
        assert "installed" in ran(thread, model, command)
        assert "installed" in internet.run(command, home)


def test_an_install_is_taken_back(online, model, home, internet):
    thread = online()
    ran(thread, model, packages.npm(internet, home.project))
    assert (home.project / "package-lock.json").exists()
    undo_everything(thread)
    assert not (home.project / "package-lock.json").exists()


def test_an_exploring_sub_agent_does_not_get_what_auto_was_allowed(online, model):
    thread = online()
    say(thread, f"/permissions allow --host {HOST}")
    model.script(call("agent", description="Look", prompt="Look", kind="explore"), bash(CURL), "report", "done")
    thread.editor.handlers[ASK] = choose("reject_once")
    thread.prompt("go")
    assert len(thread.asked) == 1
