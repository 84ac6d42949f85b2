"""What a confined job listens on opens on the host's loopback, for as long as the job runs."""

import pytest

from tests.support.approvals import printed
from tests.support.editor import ZED, eventually
from tests.support.home import write
from tests.support.internet import NEAR
from tests.support.model import bash, call
from tests.support.undoing import say

pytestmark = pytest.mark.linux


def serve(thread, model, port=8000, before="true"):
    server = f"{before}; python3 -um http.server {port}"
    model.script(bash(server, background=True), call("wait_job", job=1, until="Serving"), "done")
    thread.prompt("go")


def page(internet, port=8000, address="127.0.0.1"):
    try:
        connection = internet.near.connect(address, port)
        connection.sendall(b"GET /word HTTP/1.0\r\n\r\n")
        return connection.makefile().read()
    except OSError:
        return ""


@pytest.fixture(autouse=True)
def _word(home):
    write(home.project / "word", "served")


@pytest.mark.parametrize("can", [ZED, None], ids=["terminal", "text"])
def test_a_jobs_port_opens_on_the_loopback_alone_until_it_ends(online, model, internet, can):
    thread = online(can=can)
    serve(thread, model, before="sleep 1")
    eventually(lambda: "served" in page(internet))
    assert ("served" in page(internet, address="::1"), page(internet, address=NEAR), thread.asked) == (True, "", [])
    card = thread.tool_calls[0]["toolCallId"]
    eventually(
        lambda: any(each.get("toolCallId") == card and "localhost:8000" in str(each) for each in thread.updates())
    )
    assert "http://localhost:8000" in say(thread, "/jobs")
    assert "served" in printed(thread, model, "curl -s localhost:8000/word")
    assert "http://localhost:8000" in str(model.requests[-1])
    say(thread, "/jobs stop all")
    assert page(internet) == ""


def test_a_command_in_the_foreground_opens_nothing(online, model, home, internet):
    thread = online()
    script = "python3 -m http.server 8000 & sleep 1.5; touch up; until [ -e go ]; do sleep 0.05; done; kill $!"
    model.script(bash(script), "done")
    prompt = thread.start("go")
    eventually((home.project / "up").exists)
    assert page(internet) == ""
    (home.project / "go").touch()
    thread.finish(prompt)


def test_nothing_is_open_in_plan_mode(online, model, internet):
    thread = online()
    serve(thread, model)
    eventually(lambda: page(internet))
    thread.set("mode", "plan")
    eventually(lambda: not page(internet))
    thread = online("plan")
    serve(thread, model, 8001)
    thread.set("mode", "auto")
    assert "served" in printed(thread, model, "sleep 0.6; curl -s localhost:8001/word")
    assert page(internet, 8001) == ""


@pytest.mark.parametrize("holder", ["provider", "proxy", "mcp"])
def test_a_port_that_the_users_settings_name_stays_closed(online, model, internet, holder):
    url = "http://localhost:8000"
    env = {"provider": {"OPENAI_BASE_URL": f"{url}/v1"}, "proxy": {"https_proxy": url}}.get(holder)
    servers = [{"type": "http", "name": "down", "url": url, "headers": []}] if holder == "mcp" else []
    thread = online(env=env, mcpServers=servers)
    serve(thread, model)
    printed(thread, model, "sleep 0.6")
    assert (page(internet), "cannot open its port 8000" in str(model.requests[-1])) == ("", True)


def test_a_port_that_the_users_server_has_is_taken_as_in_the_terminal(online, model, internet):
    internet.near.serve("127.0.0.1", 8000, lambda connection: None)
    assert "Address already in use" in printed(online(), model, "python3 -m http.server 8000")


@pytest.mark.frozen
def test_a_port_that_another_thread_has_is_reported(online, model, internet):
    first, second = online(), online()
    serve(first, model)
    eventually(lambda: page(internet))
    serve(second, model)
    printed(second, model, "sleep 0.6")
    assert "another program has that port" in str(model.requests[-1])


def test_a_kill_leaves_no_port(online, model, internet):
    thread = online()
    serve(thread, model)
    eventually(lambda: page(internet))
    thread.editor.kill()
    with pytest.raises(ConnectionRefusedError):
        eventually(lambda: not internet.near.connect("127.0.0.1", 8000), 5)
