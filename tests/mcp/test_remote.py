"""Remote servers that restart, fail or lie behind a proxy, and what the model is told of each call."""

import base64
import socket
import subprocess
import sys
from urllib.parse import unquote

import anyio
import httpx2
import pytest

from bridge.host.tasks import background
from bridge.mcp.remote.proxies import Transports
from bridge.network import user_proxy
from tests.support.mcp import listing_server, stdio
from tests.support.mcp_host import Host, hosting
from tests.support.mcp_loopback import Proxy, RemoteServer

pytestmark = pytest.mark.anyio

STYLES = ["json", "events", "sse"]
KEY = [{"name": "Authorization", "value": "Bearer s3cr3t-t0ken"}]
NOT_RUN, MAY_HAVE_RUN = "The call did not run.", "The call may have run"


def rpc_error(code, message):
    return {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}


@pytest.fixture
def closed_port():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield closed.getsockname()[1]


@pytest.mark.parametrize("headers", [[], KEY])
@pytest.mark.parametrize("style", ["json", "sse"])
@pytest.mark.parametrize(
    "answer",
    [
        (404, {"code": -32001, "message": "Session not found"}),
        (404, rpc_error(-32001, "Session not found")),
        (404, b"", "text/plain"),
        (400, rpc_error(-32000, "Bad Request: No valid session ID provided")),
    ],
)
async def test_a_forgotten_session_is_opened_again_and_the_call_runs_once(tmp_path, serve, style, answer, headers):
    server = serve(RemoteServer(style))
    server.unknown_session = answer
    async with hosting(tmp_path, server.entry(headers=headers)) as host:
        for number in range(2):
            server.forget_sessions()
            assert await host.call(n=number) == "t"
        assert (server.ran, host.reports) == ([{"n": 0}, {"n": 1}], [])


async def test_no_call_of_several_is_lost_with_the_session(tmp_path, serve):
    server, told = serve(RemoteServer()), []

    async def call(number):
        told.append(await host.call(n=number))

    async with hosting(tmp_path, server.entry()) as host:
        server.forget_sessions()
        async with anyio.create_task_group() as tasks:
            for number in range(4):
                tasks.start_soon(call, number)
    assert (told, sorted(each["n"] for each in server.ran)) == (["t"] * 4, [0, 1, 2, 3])
    assert server.methods.count("initialize") == 2


async def test_a_lost_session_with_no_proof_is_opened_again_but_the_call_is_not_repeated(tmp_path, serve):
    server = serve(RemoteServer())
    server.unknown_session = (200, rpc_error(-32001, "Session not found"))
    async with hosting(tmp_path, server.entry()) as host:
        server.forget_sessions()
        assert MAY_HAVE_RUN in await host.call(n=1)
        assert (await host.call(n=2), server.ran) == ("t", [{"n": 2}])


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("faults", "said", "runs"),
    [
        (["drop"], [MAY_HAVE_RUN], 1),
        ([(502, b"<html>oops</html>", "text/html")], ["HTTP 502 Bad Gateway.", MAY_HAVE_RUN], 0),
        ([(500, rpc_error(-32603, "bad s3cr3t-t0ken"))], ["(bad [hidden])", MAY_HAVE_RUN], 0),
        ([(429, b"slow down", "text/plain")], ["HTTP 429 Too Many Requests (slow down)", NOT_RUN], 0),
        ([(401,)], ["HTTP 401 Unauthorized. Check the credentials in its settings.", NOT_RUN], 0),
        ([(404,), (404,)], ["HTTP 404", NOT_RUN], 0),
    ],
)
async def test_the_model_is_told_the_truth_about_a_failed_call(tmp_path, serve, style, faults, said, runs):
    server = serve(RemoteServer(style))
    server.faults += faults
    async with hosting(tmp_path, server.entry(headers=KEY)) as host:
        told = await host.call()
        assert all(words in told for words in said), told
        assert len(server.ran) == runs
        assert await host.call() == "t"


@pytest.mark.parametrize("style", STYLES)
async def test_a_call_to_a_server_that_has_gone_did_not_run(tmp_path, serve, style):
    server = serve(RemoteServer(style))
    async with hosting(tmp_path, server.entry()) as host:
        server.close()
        with anyio.fail_after(20):  # No notice tells of the end of an idle stream, so there is no event to wait for.
            while style == "sse" and "not connected" not in await host.command():
                await anyio.sleep(0.01)
        told = await host.call()
        assert "it cannot be reached" in told
        assert told.endswith(NOT_RUN)


async def test_a_stream_that_the_server_pauses_is_resumed(tmp_path, serve):
    server = serve(RemoteServer("events"))
    server.faults.append("pause")
    async with hosting(tmp_path, server.entry()) as host:
        assert (await host.call(n=1), server.ran) == ("t", [{"n": 1}])


async def test_a_server_that_moved_within_its_origin_is_followed(tmp_path, serve):
    server = serve(RemoteServer())
    async with hosting(tmp_path, server.entry(url=f"{server.origin}/moved")) as host:
        assert await host.call() == "t"
        server.faults.append("drop")
        assert MAY_HAVE_RUN in await host.call()


@pytest.mark.parametrize("style", ["json", "sse"])
@pytest.mark.parametrize("password", ["pa[ss-w0rd", "pa]ss@w0rd", "p%2Fä℀ss-w0rd"])
async def test_any_password_in_a_url_works_and_stays_hidden(tmp_path, serve, closed_port, caplog, style, password):
    server = serve(RemoteServer(style))
    up = server.entry(url=server.url.replace("//", f"//me:{password}@"))
    down = server.entry(name="down", url=f"http://me:{password}@127.0.0.1:{closed_port}/mcp")
    async with hosting(tmp_path, up, down) as host:
        assert await host.call() == "t"
        assert set(server.credentials) == {"Basic " + base64.b64encode(f"me:{unquote(password)}".encode()).decode()}
        assert len(host.reports) == 1
        assert host.reports[0].startswith("The MCP server down could not be started: it cannot be reached")
        assert "w0rd" not in host.reports[0] + await host.command() + caplog.text


async def test_the_list_gives_each_servers_state_and_why_it_failed(tmp_path, serve):
    server = serve(RemoteServer())
    entries = [
        server.entry(),
        listing_server(tmp_path, [], "*empty*"),
        stdio("quitter", sys.executable, "-c", "raise SystemExit('bad config')"),
        {"name": "typo"},
        server.entry(name="slash", url="http://me:pass/w0rd@127.0.0.1/"),
        server.entry(name="bracket", url="http://[127.0.0.1/"),
        server.entry(name="header", headers={"X-Key": "w0rd\nmore"}),
    ]
    async with hosting(tmp_path, *entries) as host:
        listed = await host.command()
    lines = listed.splitlines()
    assert lines[:2] == ["- remote: connected, 1 tool", "- `*empty*`: connected, 0 tools"]
    reasons = ["status 1. bad config", "its command is missing", "its url is not", "its url is not", "its headers"]
    for line, reason in zip(lines[2:], reasons, strict=True):
        assert ": not connected, 0 tools: " in line
        assert reason in line
    assert "w0rd" not in listed


async def test_the_list_does_not_wait_for_a_slow_server(tmp_path):
    host = Host(tmp_path, [stdio("slow", sys.executable, "-c", "import sys; sys.stdin.read()")])
    async with background() as tasks:
        tasks.start_soon(host.hub.run)
        assert await host.command() == "- slow: starting, 0 tools"


@pytest.mark.parametrize(
    ("settings", "way"),
    [
        ({"all_proxy": "socks5://PROXY", "http_proxy": "http://PROXY", "no_proxy": "localhost,127.0.0.1"}, None),
        ({"all_proxy": "socks://PROXY/", "https_proxy": "http://PROXY/", "no_proxy": "127.0.0.0/8, ::1"}, None),
        ({"ALL_PROXY": "socks4://PROXY", "NO_PROXY": "*"}, None),
        ({"all_proxy": "socks4://PROXY", "http_proxy": "PROXY"}, "http"),
        ({"all_proxy": "socks5://PROXY"}, "socks"),
        ({"ALL_PROXY": "socks://PROXY/"}, "socks"),
        ({"http_proxy": "socks5h://PROXY", "no_proxy": "127.0.0.1:1"}, "socks"),
    ],
)
async def test_each_request_takes_the_proxy_that_applies_to_it(tmp_path, serve, monkeypatch, settings, way):
    server, proxy = serve(RemoteServer()), serve(Proxy())
    for name, value in settings.items():
        monkeypatch.setenv(name, value.replace("PROXY", proxy.address))
    async with hosting(tmp_path, server.entry()) as host:
        assert await host.call() == "t"
    assert set(proxy.relayed) == ({(way, server.server_port)} if way else set())


@pytest.mark.parametrize(
    ("host", "is_proxied"),
    [("localhost", False), ("127.0.0.2", False), ("[::1]", False), ("excepted.test", False), ("other.test", True)],
)
async def test_the_systems_proxy_spares_loopback_and_the_systems_exceptions(monkeypatch, host, is_proxied):
    taken = []

    def transport(verify, proxy):
        taken.append(proxy is not None)
        return httpx2.MockTransport(lambda request: httpx2.Response(200))

    monkeypatch.setattr(user_proxy, "getproxies", lambda: {"http": "http://127.0.0.1:1"})
    monkeypatch.setattr(user_proxy, "proxy_bypass", lambda host: host == "excepted.test")
    monkeypatch.setattr(httpx2, "AsyncHTTPTransport", transport)
    await Transports().new().handle_async_request(httpx2.Request("GET", f"http://{host}/mcp"))
    assert taken == [is_proxied]


@pytest.mark.parametrize("setting", ["socks4://me:w0rd@127.0.0.1:1", "ftp://127.0.0.1:1", "http://127.0.0.1:w0rd"])
async def test_a_proxy_that_cannot_be_used_is_named_and_not_bypassed(tmp_path, serve, monkeypatch, setting):
    server = serve(RemoteServer())
    monkeypatch.setenv("all_proxy", setting)
    async with hosting(tmp_path, server.entry()) as host:
        assert "all_proxy is not the URL of an HTTP, HTTPS or SOCKS 5 proxy" in host.reports[0]
        assert "w0rd" not in host.reports[0]
    assert server.methods == []


def test_importing_the_hub_changes_nothing_in_the_sdk():
    script = """
import sys, mcp, mcp.client.oauth, mcp.client.sse
modules = [module for name, module in sys.modules.items() if name.partition(".")[0] in ("mcp", "httpx2")]
before = [(module, dict(vars(module))) for module in modules]
import bridge.mcp.hub
print([name for module, old in before for name, value in old.items() if getattr(module, name) is not value])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"
