"""Logging in, against an authorization server on loopback. tests/e2e/test_mcp_remote.py has the whole way."""

import socket
from urllib.parse import urlsplit

import anyio
import pytest

from bridge.errors import BridgeError
from tests.support.home import write
from tests.support.mcp import listing_server
from tests.support.mcp_host import hosting, link_in
from tests.support.mcp_loopback import Authority, Proxy, RemoteServer

pytestmark = pytest.mark.anyio


@pytest.fixture
def authority(serve):
    return serve(Authority())


@pytest.fixture
def server(serve, authority):
    return serve(RemoteServer(authority=authority))


@pytest.mark.parametrize("style", ["json", "events", "sse"])
async def test_login_refresh_and_logout_on_each_transport(tmp_path, serve, authority, style):
    server = serve(RemoteServer(style, authority, "My Server"))
    async with hosting(tmp_path, server.entry()) as host:
        assert "/mcp login My Server" in host.reports.pop()
        assert await host.command() == "- My Server: needs a login, 0 tools. Type /mcp login My Server"
        assert (authority.steps, host.token_folder.exists()) == ([], False)
        assert (await host.command("login  my server")).endswith("- My Server: connected, 1 tool")
        assert authority.steps == ["discovery", "register", "authorize", "authorization_code"]
        for _ in range(2):
            authority.access.clear()
            assert await host.call() == "t"
        assert (authority.steps[4:], len(server.ran)) == (["refresh_token"] * 2, 2)
        assert await host.command("logout My Server") == "Logged out of My Server, and its tokens are removed."
        assert (host.tools, authority.refresh, host.reports) == ({}, {}, [])
        assert "not logged in" in await host.command("logout My Server")


async def test_a_login_that_has_lapsed_is_asked_for_again(tmp_path, server, authority):
    async with hosting(tmp_path, server.entry()) as host:
        await host.command("login remote")
        authority.access.clear()
        authority.refresh.clear()
        told = await host.call()
        assert "/mcp login remote" in told
        assert told.endswith("The call did not run.")
        assert "refused a call: it needs a login" in host.reports[-1]
        assert (authority.steps.count("authorize"), server.ran) == (1, [])
        await host.command("login remote")
        assert await host.call() == "t"


async def test_a_second_login_asks_for_the_scope_that_a_call_lacked(tmp_path, server):
    async with hosting(tmp_path, server.entry()) as host:
        await host.command("login remote")
        server.scope = "write"
        assert "it needs more permissions" in await host.call()
        await host.command("login remote")
        assert await host.call() == "t"


async def test_sessions_share_a_login_and_its_refresh(tmp_path, server, authority):
    async with hosting(tmp_path, server.entry()) as first, hosting(tmp_path, server.entry()) as waiting:
        await first.command("login remote")
        await waiting.hub.refreshed()
        async with hosting(tmp_path, server.entry(name="renamed")) as later:
            authority.access.clear()
            async with anyio.create_task_group() as tasks:
                for host in (first, waiting, later):
                    tasks.start_soon(host.call)
            assert (len(server.ran), authority.steps.count("refresh_token")) == (3, 1)
            await first.command("logout remote")
            assert "needs a login" in await later.call()


async def test_tokens_go_only_to_the_address_that_they_are_for(tmp_path, serve, server, authority):
    async with hosting(tmp_path, server.entry()) as host:
        await host.command("login remote")
    other = serve(RemoteServer(authority=authority))
    for entry in (other.entry(), server.entry(url=f"{server.origin}/other"), server.entry(url=f"{server.url}?team=2")):
        server.credentials.clear()
        async with hosting(tmp_path, entry) as host:
            assert "needs a login" in await host.command()
        assert set(server.credentials + other.credentials) == {None}


async def test_a_token_that_the_server_repeats_is_hidden(tmp_path, server, authority):
    async with hosting(tmp_path, server.entry()) as host:
        await host.command("login remote")
        server.faults.append((500, f"no use for {next(iter(authority.access))}".encode(), "text/plain"))
        assert "(no use for [hidden])" in await host.call()


async def test_the_login_takes_the_proxy_too(tmp_path, serve, server, authority, monkeypatch):
    proxy = serve(Proxy())
    monkeypatch.setenv("all_proxy", f"socks://{proxy.address}")
    async with hosting(tmp_path, server.entry()) as host:
        await host.command("login remote")
    assert {port for _, port in proxy.relayed} == {server.server_port, authority.server_port}


@pytest.mark.parametrize(
    ("setting", "value", "why"),
    [
        ("consents", False, "access was denied in the browser"),
        ("metadata", {"registration_endpoint": None}, "does not register new clients. Put a token"),
        ("metadata", {"code_challenge_methods_supported": ["plain"]}, "does not offer PKCE"),
        ("metadata", {"issuer": "http://127.0.0.1:1"}, "has a different issuer"),
    ],
)
async def test_a_failed_login_says_why(tmp_path, server, authority, setting, value, why):
    setattr(authority, setting, value)
    async with hosting(tmp_path, server.entry()) as host:
        with pytest.raises(BridgeError, match=f"The login for the MCP server remote failed: .*{why}"):
            await host.command("login remote")
        assert (authority.access, host.tools) == ({}, {})


async def test_a_cancelled_login_stops_listening(tmp_path, server):
    async with hosting(tmp_path, server.entry()) as host:
        said = []
        with anyio.CancelScope() as waiting:
            await host.hub.command("login remote", lambda text: (said.append(text), waiting.cancel()))
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", urlsplit(link_in(said[0])).port))
        assert "Logged in" in await host.command("login remote")


async def test_a_broken_store_fails_only_the_login(tmp_path, serve, server):
    write(tmp_path / "tokens" / "oauth.sqlite3", "not a database " * 20)
    async with hosting(tmp_path, server.entry(), serve(RemoteServer(name="open")).entry()) as host:
        await host.hub.refreshed()
        assert await host.call() == "t"
        with pytest.raises(BridgeError, match=r"tokens cannot be kept in .*Repair or remove that folder"):
            await host.command("login remote")


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ("login", "Use /mcp, /mcp login NAME"),
        ("restart plain", "Use /mcp, /mcp login NAME"),
        ("login nobody", "No MCP server is named nobody. There are: plain, remote."),
        ("login plain", "has no login"),
        ("logout remote", "has no login"),
    ],
)
async def test_commands_that_cannot_work(tmp_path, server, arguments, why):
    keyed = server.entry(headers={"authorization": "Bearer wrong"})
    async with hosting(tmp_path, listing_server(tmp_path, []), keyed) as host:
        assert "HTTP 401 Unauthorized" in host.reports[0]
        with pytest.raises(BridgeError, match=why):
            await host.command(arguments)
