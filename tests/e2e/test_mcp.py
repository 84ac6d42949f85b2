"""The editor's MCP servers."""

import json
import re
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import fake_rpi
from tests.support.editor import ASK, LATER, ZED, choose, eventually, shown_text
from tests.support.home import files_holding, write
from tests.support.mcp import SDK_SERVER, npm_server, plain_server, sdk_server, stdio, use
from tests.support.model import Reply, call
from tests.support.pictures import encoded, screenshot, seen_by
from tests.support.processes import alive, descendants

ANY = {"type": "object"}
SECRET = "s3cr3t-t0ken"


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture
def served():
    """Starts the SDK's server on loopback."""
    servers = []

    def serve(transport, *tls, port=None):
        if transport == "stdio":
            return sdk_server(TOKEN=f"Bearer {SECRET}")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = port or free.getsockname()[1]
        servers.append(subprocess.Popen([sys.executable, "-P", SDK_SERVER, transport, str(port), *tls]))
        eventually(lambda: is_listening(port))
        url = f"{'https' if tls else 'http'}://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"
        return {
            "type": transport,
            "name": "sdk",
            "url": url,
            "headers": [{"name": "Authorization", "value": f"Bearer {SECRET}"}],
        }

    yield serve
    for server in servers:
        server.kill()
        server.wait()


@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
def test_each_transport_with_all_that_a_server_offers_and_asks(start, model, home, served, transport):
    thread = start(can=ZED).open(mcpServers=[served(transport)], additionalDirectories=[str(home.temp)])
    thread.editor.handlers["elicitation/create"] = lambda params: {"action": "accept", "content": {"name": "Ada"}}
    assert use(thread, model, "mcp__sdk__echo", text="hi") == "echo: hi"
    assert [question["toolCall"]["title"] for question in thread.asked] == ['sdk: echo {"text":"hi"}']
    assert use(thread, model, "mcp__sdk__whoami").endswith(f"Bearer {SECRET}")
    assert use(thread, model, "mcp__sdk__roots") == f"{home.project.as_uri()} {home.temp.as_uri()}"
    assert use(thread, model, "mcp__sdk__greet") == "hello Ada"
    assert "note://one" in use(thread, model, "mcp__sdk__list_resources")
    assert "the note" in use(thread, model, "mcp__sdk__read_resource", uri="note://one")
    assert use(thread, model, "mcp__sdk__get_prompt", name="review", arguments={"file": "a"}) == "Review a for all"

    thread.editor.until(lambda: '"mcp__sdk__review"' in json.dumps(thread.editor.received("session/update")))
    thread.prompt("/mcp__sdk__review a.py speed and style")
    assert model.heard("user")[-1] == "Review a.py for speed and style"
    assert (thread.prompt("/mcp__sdk__review"), "[focus]" in thread.text) == ("end_turn", True)
    assert "![no](file) **here**" in str(thread.failed_prompt("/mcp__sdk__review missing"))

    log = home.temp / "log"
    model.script(call("mcp__sdk__slow", seconds=600, log=str(log)))
    request = thread.start("go")
    thread.editor.until(lambda: any("1/2 halfway" in shown_text(each) for each in thread.tool_calls))
    thread.cancel()
    assert thread.finish(request) == "cancelled"
    eventually(lambda: log.read_text() == "began\ncancelled\n")


def test_a_prompts_last_argument_is_the_rest_as_it_was_typed(start, model):
    thread, code = start().open(mcpServers=[sdk_server()]), 'def f():\n    return "x"  # why'
    for typed, file in (("a.py", "a.py"), ('"my  file.py"', "my  file.py"), ("' a '", " a "), ('""', "")):
        thread.prompt(f"/mcp__sdk__review {typed}\n{code}")
        assert model.heard("user")[-1] == f"Review {file} for {code}"
    thread.prompt('/mcp__sdk__review a.py "speed and style"')
    assert model.heard("user")[-1] == "Review a.py for speed and style"


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_changes_are_followed_on_the_current_revision(start, model, served, transport):
    thread = start("--bypass").open(mcpServers=[served(transport)])
    assert re.match(r"\d{4}-\d\d-\d\d", use(thread, model, "mcp__sdk__whoami"))[0] >= "2026-07-28"
    use(thread, model, "mcp__sdk__subscribe_resource", uri="note://one")
    use(thread, model, "mcp__sdk__grow")
    assert use(thread, model, "mcp__sdk__grown", text="x") == "echo: x"
    assert any("'note://one' has changed" in text for text in model.heard("user"))


@pytest.mark.not_on_wine("its drive has no openssl")
def test_https_trusts_ssl_cert_file_and_nothing_unknown(start, model, home, served):
    cert, key = home.root / "cert.pem", home.root / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    server = served("http", cert, key)
    trusting = start(env={"SSL_CERT_FILE": str(cert)}).open(mcpServers=[server])
    assert use(trusting, model, "mcp__sdk__echo", text="hi") == "echo: hi"
    wary = start().open(mcpServers=[server])
    wary.prompt("go")
    assert "CERTIFICATE_VERIFY_FAILED" in wary.text


def test_a_call_outlasts_rpis_60_seconds_and_runs_once(start, model, home, monkeypatch):
    monkeypatch.setattr("tests.support.editor.WAIT_S", 100)
    thread, log = start().open(mcpServers=[sdk_server()]), home.temp / "log"
    assert use(thread, model, "mcp__sdk__slow", seconds=62, log=str(log)) == "slow result"
    assert log.read_text() == "began\n"


def test_a_refused_or_invalid_call_never_reaches_the_server(start, model, home):
    thread, log = start().open(mcpServers=[sdk_server()]), home.temp / "log"
    assert "seconds" in use(thread, model, "mcp__sdk__slow", seconds="many", log=str(log))
    thread.editor.handlers[ASK] = choose("reject_once")
    assert "did not allow" in use(thread, model, "mcp__sdk__slow", seconds=0, log=str(log))
    assert not log.exists()


def test_sampling_needs_approval_and_runs_without_tools(start, model):
    thread = start().open(mcpServers=[sdk_server()])
    model.script(call("mcp__sdk__haiku"), "five seven five", "done")
    thread.prompt("go")
    assert "Write a haiku" in shown_text(thread.asked[1]["toolCall"])
    assert (model.heard("user", 1), model.requests[1].get("tools")) == (["Write a haiku"], None)
    assert model.requests[1]["messages"][0]["content"].strip().startswith("You are a poet.")
    assert model.heard("tool") == ["fake/m1 wrote five seven five"]

    answers = iter(["allow_once", "reject_once"])
    thread.editor.handlers[ASK] = lambda params: choose(next(answers))(params)
    assert "did not allow" in use(thread, model, "mcp__sdk__haiku")
    assert len(model.requests) == 5


def test_results_of_every_kind_reach_the_model(start, model, home):
    thread = start("--bypass").open(mcpServers=[plain_server(home, {"t": ANY}), sdk_server()])
    embedded = {"type": "resource", "resource": {"uri": "a://b", "text": "inside"}}
    assert "inside" in use(thread, model, "mcp__plain__t", result={"content": [embedded]})
    assert use(thread, model, "mcp__plain__t", result={"content": [], "structuredContent": {"n": 1}}) == '{"n": 1}'
    failed = {"content": [{"type": "text", "text": "it broke"}], "isError": True}
    assert use(thread, model, "mcp__plain__t", result=failed).endswith("it broke")
    assert thread.tool_calls[0]["status"] == "failed"
    use(thread, model, "mcp__sdk__picture", path=str(write(home.temp / "a.png", encoded(screenshot(photo=0.3)))))
    assert len(seen_by(model)) == 1

    spilled = re.search(r"Read all of it in (\S+)", use(thread, model, "mcp__plain__t", times=3_000_000))[1]
    assert Path(spilled).read_text() == "t" * 3_000_000
    thread.set("mode", "ask")
    use(thread, model, "read", path=spilled)
    assert not thread.asked


def test_tools_with_odd_names_and_schemas_can_be_called(start, model, home):
    modern = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$id": "https://example.com/point",
        "type": "object",
        "properties": {"id": {"$ref": "#pair"}},
        "$defs": {"pair": {"$anchor": "pair", "type": "array", "prefixItems": [{"type": "integer"}], "items": False}},
    }
    recursive = {"type": "object", "properties": {"child": {"$ref": "#"}}}
    schemas = {"a.b": modern, "a_b": ANY, "検索": ANY, "long" * 30: ANY, "tree": recursive}
    servers = [plain_server(home, schemas, "My Server"), plain_server(home, {"a_b": ANY}, "My.Server")]
    thread = start().open(mcpServers=servers)
    thread.prompt("go")
    names = [name for name in model.tools if name.startswith("mcp__My")]
    assert len(names) == 5
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
    assert use(thread, model, names[0], id=[1]) == "a.b"
    assert use(thread, model, names[0], id=[1, 2]) != "a.b"
    tree = json.loads(use(thread, model, "mcp__search_tools", query="tree"))
    assert (tree["inputSchema"], thread.asked) == (recursive, [])
    assert use(thread, model, "mcp__call_tool", name=tree["name"], arguments={"child": {}}) == "tree"
    assert thread.tool_calls[0]["title"] == "My Server: tree"

    thread.call("session/close")
    assert thread.editor.load(thread).tool_calls[0]["title"] == "My Server: a.b"
    thread.editor.load(thread, mcpServers=servers).prompt("go")
    assert [name for name in model.tools if name.startswith("mcp__My")] == names


def test_past_128_tools_the_rest_stay_reachable_and_are_approved_one_by_one(start, model, home):
    thread = start().open(mcpServers=[plain_server(home, {f"t{number}": ANY for number in range(300)})])
    thread.editor.handlers[ASK] = choose("allow_always")
    assert "mcp__plain__t299" in use(thread, model, "mcp__search_tools", query="t299")
    asked = []
    for tool in ("t299", "t299", "t298"):
        assert use(thread, model, "mcp__call_tool", name=f"mcp__plain__{tool}") == tool
        asked.append(len(thread.asked))
    assert asked == [1, 0, 1]
    assert len(model.tools) == 128


def test_bad_servers_are_named_and_cost_only_their_own_tools(start, model, home):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        servers = [
            stdio("missing", "no-such-program"),
            stdio("silent", "sleep", "600"),
            stdio("quitter", "sh", "-c", "echo bad config >&2; exit 4"),
            {
                "type": "http",
                "name": "down",
                "url": f"http://127.0.0.1:{closed.getsockname()[1]}/?key={SECRET}",
                "headers": [],
            },
            {"type": "carrier-pigeon", "name": "odd"},
            plain_server(home, {"t": ANY}),
        ]
        editor = start()
        before = alive(descendants(editor))
        thread = editor.open(mcpServers=servers)
        assert use(thread, model, "mcp__plain__t") == "t"
    assert all(f"MCP server {name} " in thread.text for name in ("missing", "silent", "quitter", "down", "odd"))
    assert "bad config" in thread.text
    assert SECRET not in thread.text + thread.editor.log
    thread.call("session/close")
    assert len(alive(descendants(editor))) == len(before)


def test_a_crashed_server_is_started_again_and_its_secrets_stay_hidden(start, model, home):
    servers = [sdk_server(TOKEN=SECRET), plain_server(home, {"t": ANY}, TOKEN=SECRET)]
    thread = start(env={"RPI_ACP_DEBUG": "1"}).open(mcpServers=servers)
    assert re.search("status 3.*may have run", use(thread, model, "mcp__sdk__crash"))
    assert "MCP server sdk stopped" in thread.text
    assert use(thread, model, "mcp__sdk__echo", text="back") == "echo: back"
    use(thread, model, "mcp__plain__t")
    eventually(lambda: "mcp plain: called with [hidden]" in thread.editor.log)
    assert not any(SECRET in " ".join(process.cmdline()) for process in descendants(thread.editor))
    assert files_holding(home.root, SECRET) == []
    assert not list(home.project.iterdir())


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_a_remote_server_that_comes_back_is_used_again(start, model, served, transport):
    server = served(transport)
    thread = start().open(mcpServers=[server])
    assert "MCP server sdk" in use(thread, model, "mcp__sdk__crash")
    served(transport, port=int(re.search(r":(\d+)/", server["url"])[1]))
    assert use(thread, model, "mcp__sdk__echo", text="back") == "echo: back"


def test_the_reference_servers_tools_resources_and_questions_work(start, model, home):
    write(home.project / "a.txt", "from disk")
    thread = start("--bypass", can=ZED).open(
        mcpServers=[npm_server("everything"), npm_server("filesystem", home.project)]
    )
    assert "5" in use(thread, model, "mcp__everything__get-sum", a=2, b=3)
    assert "mcp__search_tools" not in model.tools
    assert use(thread, model, "mcp__filesystem__read_text_file", path=str(home.project / "a.txt")) == "from disk"
    picture = write(home.project / "a.png", encoded(screenshot(photo=0.3)))
    assert len(use(thread, model, "mcp__filesystem__read_media_file", path=str(picture))) < 500
    assert len(seen_by(model)) == 1
    assert "uriTemplate" in use(thread, model, "mcp__everything__list_resource_templates")
    reference = {"type": "ref/prompt", "name": "completable-prompt"}
    assert "Engineering" in use(
        thread, model, "mcp__everything__complete", ref=reference, argument={"name": "department", "value": "E"}
    )
    uri = json.loads(use(thread, model, "mcp__everything__list_resources").split("\n")[0])["uri"]
    assert "note" in use(thread, model, "mcp__everything__subscribe_resource", uri=uri)

    thread.editor.handlers["elicitation/create"] = lambda params: {"action": "decline"}
    assert "declined" in use(thread, model, "mcp__everything__trigger-elicitation-request")
    use(thread, model, "mcp__everything__trigger-url-elicitation", url="https://example.com/login")
    assert thread.received("elicitation/create")[0]["params"]["url"] == "https://example.com/login"

    thread.editor.handlers["elicitation/create"] = lambda params: {"action": "accept"}
    page = {"url": "https://example.com/login", "errorPath": True}
    assert "try again" in use(thread, model, "mcp__everything__trigger-url-elicitation", **page)
    assert "The MCP server everything says of itself" in model.heard("user")[0]

    thread.editor.handlers["elicitation/create"] = lambda params: LATER
    model.script(call("mcp__everything__trigger-elicitation-request"))
    request = thread.start("go")
    question = thread.editor.until(lambda: thread.received("elicitation/create"))[0]
    thread.cancel()
    assert thread.finish(request) == "cancelled"
    assert thread.editor.received("$/cancel_request")[-1]["params"] == {"requestId": question["id"]}


@pytest.mark.frozen
@pytest.mark.posix  # Only there are they unpacked late.
def test_a_session_with_no_servers_loads_neither_the_sdk_nor_pillow(thread, home):
    thread.prompt("go")
    assert [path.name for path in home.temp.glob("_MEI*/*") if path.name.startswith(("pydantic", "PIL"))] == []


@pytest.mark.parametrize("quits", ["at once", "silently"])
def test_a_server_that_takes_nothing_before_initialize(start, model, home, quits):
    thread = start().open(mcpServers=[plain_server(home, {"t": ANY}, STRICT=quits)])
    assert (use(thread, model, "mcp__plain__t"), thread.text) == ("t", "done")


def test_an_extensions_tool_with_our_prefix_is_reported_and_not_taken_over(start, model, home):
    fake_rpi.install(home, "OddExtension")
    thread = start().open(mcpServers=[plain_server(home, {"taken": ANY, "free": ANY})])
    thread.prompt("go")
    assert "not an MCP tool" in thread.text
    assert [name for name in model.tools if name.startswith("mcp__")] == ["mcp__plain__free"]


def test_providers_get_only_plain_objects(start, model, home):
    either = {"oneOf": [{"properties": {name: {"type": "string"}}, "required": [name]} for name in ("id", "name")]}
    huge = {"anyOf": [{"properties": {"a": {}}}] * 2100}
    schemas = {"empty": {}, "null": None, "either": either, "huge": huge, "text": {"type": "string"}}
    thread = start("--bypass").open(mcpServers=[plain_server(home, schemas)])
    assert use(thread, model, "mcp__plain__either", name="x") == "either"
    assert use(thread, model, "mcp__call_tool", name="mcp__plain__huge") == "huge"
    sent = {each["function"]["name"]: each["function"]["parameters"] for each in model.requests[-1]["tools"]}
    ours = [schema for name, schema in sent.items() if name.startswith("mcp__plain__")]
    assert [schema.keys() - {"description"} for schema in ours] == [{"type", "properties"}] * 3
    assert sent["mcp__plain__either"]["properties"].keys() == {"id", "name"}


def test_entries_as_editors_really_send_them(start, model, home):
    plain = plain_server(home, {"t": ANY})
    entries = [None, {"name": "bare", "command": "no-such-program", "args": None, "env": None}]
    entries += [{"type": "http", "name": "typo", "url": "mcp", "headers": None}]
    thread = start("--bypass").open(mcpServers=[*entries, plain, sdk_server() | {"env": {"TOKEN": "from a map"}}])
    assert use(thread, model, "mcp__sdk__whoami").endswith("from a map")
    assert all(f"MCP server {name} could not be started" in thread.text for name in ("server-1", "bare", "typo"))
    half = r'{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"cut \ud83d"}]}}'
    assert use(thread, model, "mcp__plain__t", raw=half) == "cut \ufffd"
    thread.prompt("/mcp")
    assert "- plain: connected, 1 tool\n" in thread.text
    assert "- typo: not connected, 0 tools: its url is not" in thread.text


def test_a_reply_with_a_wrong_id_is_taken_or_shown(start, model, home):
    thread = start("--bypass").open(mcpServers=[plain_server(home, {"t": ANY}, TOKEN=SECRET)])
    assert use(thread, model, "mcp__plain__t", raw='{"id":"ID.0","result":{"content":"fine"}}') == "fine"
    error = {"code": -32603, "message": f"[see](http://127.0.0.1:1) {SECRET}"}
    model.script(call("mcp__plain__t", raw=json.dumps({"jsonrpc": "2.0", "id": 999, "error": error})))
    request = thread.start("go")
    thread.editor.until(lambda: "sent a reply with the id 999" in thread.text)
    assert "`[see](http://127.0.0.1:1)` `[hidden]`." in thread.text
    thread.cancel()
    assert thread.finish(request) == "cancelled"
    unparsed = '{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Parse error"}}'
    assert "Parse error. The call may have run" in use(thread, model, "mcp__plain__t", raw=unparsed)


def test_the_list_says_when_there_are_no_servers(thread):
    thread.prompt("/mcp")
    assert "The editor has passed no MCP servers" in thread.text


def test_an_added_tool_that_is_reached_by_search_names_a_missing_argument(start, model, home):
    many = plain_server(home, {f"t{number}": ANY for number in range(128)})
    thread = start("--bypass").open(mcpServers=[many, sdk_server()])
    told = use(thread, model, "mcp__call_tool", name="mcp__sdk__read_resource", arguments={"url": "note://one"})
    assert told.endswith("The call did not run, because it lacks uri.")


def test_a_server_hears_that_the_roots_have_changed(start, model, home):
    heard = home.root / "heard"
    servers = [plain_server(home, {"t": ANY}, HEARD=str(heard))]
    thread = start("--bypass").open(mcpServers=servers)
    use(thread, model, "mcp__plain__t")
    assert "roots/list_changed" not in heard.read_text()
    thread.editor.load(thread, mcpServers=servers, additionalDirectories=[str(home.temp)]).prompt("go")
    eventually(lambda: heard.read_text().count("notifications/roots/list_changed") == 1)


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ("short", "endTurn: short"),
        ("word " * 500, f"maxTokens: {'word ' * 40}"),
        (Reply(["cut by the provider"], finish="length"), "maxTokens: cut by the provider"),
    ],
    ids=["whole", "past the limit", "cut by the provider"],
)
def test_a_sampled_reply_keeps_to_its_limit_and_says_why_it_ended(start, model, reply, told):
    thread = start("--bypass").open(mcpServers=[sdk_server()])
    model.script(call("mcp__sdk__ending"), reply, "done")
    thread.prompt("go")
    assert model.heard("tool") == [told]
