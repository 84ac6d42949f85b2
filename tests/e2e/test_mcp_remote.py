"""Remote MCP servers that want a login, restart, or lie behind a proxy."""

import json
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.support.home import files_holding, write
from tests.support.mcp import use
from tests.support.mcp_host import link_in
from tests.support.mcp_loopback import Authority, Proxy, RemoteServer, browse


@pytest.fixture
def protected():
    with closing(Authority()) as authority, closing(RemoteServer(authority=authority)) as server:
        yield server


@pytest.mark.posix
def test_logging_in_and_out(start, model, home, protected):
    authority, opened = protected.authority, home.root / "opened"
    browser = write(home.root / "browser", f"#!/bin/sh\ntouch '{opened}'\n")
    browser.chmod(0o755)
    env = {"RPI_ACP_DEBUG": "1", "BROWSER": str(browser)}
    thread = start("--bypass", env=env).open(mcpServers=[protected.entry()])
    thread.prompt("go")
    assert "/mcp login remote" in thread.text
    assert ("mcp__remote__t" in model.tools, authority.steps) == (False, [])

    request = thread.start("/mcp login remote")
    link = thread.editor.until(lambda: link_in(thread.text))
    assert authority.steps == ["discovery", "register"]
    assert "close this tab" in browse(link)
    assert thread.finish(request) == "end_turn"
    assert use(thread, model, "mcp__remote__t") == "t"
    [store] = files_holding(home.root, *authority.issued)
    assert (store.stat().st_mode & 0o777, store.parent.stat().st_mode & 0o777) == (0o600, 0o700)

    authority.access.clear()
    later = start("--bypass", env=env).open(mcpServers=[protected.entry()])
    assert use(later, model, "mcp__remote__t") == "t"
    assert authority.steps[2:] == ["authorize", "authorization_code", "refresh_token"]

    later.prompt("/mcp logout remote")
    later.prompt("go")
    assert "mcp__remote__t" not in model.tools
    assert (files_holding(home.root, *authority.issued), authority.refresh) == ([], {})
    assert "did not run" in use(thread, model, "mcp__remote__t")
    shown = [each.editor.log + json.dumps(each.editor.received("session/update")) for each in (thread, later)]
    assert not any(token in "".join(shown) + json.dumps(model.requests) for token in authority.issued)
    assert not opened.exists()


@pytest.mark.parametrize("style", ["json", "sse"])
def test_a_login_and_its_refresh_in_mid_thread_go_through_an_http_proxy(start, model, style):
    with (
        closing(Authority()) as authority,
        closing(RemoteServer(style, authority)) as server,
        closing(Proxy()) as proxy,
    ):
        env = {"http_proxy": f"http://me:pr0xy-w0rd@{proxy.address}", "no_proxy": urlsplit(model.url).netloc}
        thread = start("--bypass", env=env | {"RPI_ACP_DEBUG": "1"}).open(mcpServers=[server.entry()])
        request = thread.start("/mcp login remote")
        browse(thread.editor.until(lambda: link_in(thread.text)))
        assert thread.finish(request) == "end_turn"
        for number in range(2):
            authority.access.clear()
            assert use(thread, model, "mcp__remote__t", n=number) == "t"
        assert (authority.steps.count("refresh_token"), server.ran) == (2, [{"n": 0}, {"n": 1}])
        assert set(proxy.relayed) == {("http", server.server_port), ("http", authority.server_port)}

        authority.access.clear()
        authority.refresh.clear()
        assert use(thread, model, "mcp__remote__t").endswith("The call did not run.")
        assert "/mcp login remote" in thread.text
        assert not any(secret in thread.editor.log for secret in ("pr0xy-w0rd", *authority.issued))


def test_stopping_the_turn_ends_a_login(start, protected):
    thread = start().open(mcpServers=[protected.entry()])
    request = thread.start("/mcp login remote")
    link = thread.editor.until(lambda: link_in(thread.text))
    thread.cancel()
    assert thread.finish(request) == "cancelled"
    with pytest.raises(OSError, match="refused"):
        browse(link)
    thread.prompt("/mcp")
    assert "remote: needs a login, 0 tools" in thread.text


@pytest.mark.parametrize(("scheme", "exempt"), [("socks5", True), ("socks", True), ("socks", False)])
@pytest.mark.posix
def test_a_server_that_restarts_with_a_socks_proxy_set(start, model, home, scheme, exempt):
    with closing(RemoteServer("events")) as server, closing(Proxy()) as proxy:
        # rpi starts beside a SOCKS proxy only if the usual variables override it, or a wrapper hides it.
        env, usual = {"all_proxy": f"{scheme}://{proxy.address}/"}, f"http://{proxy.address}/"
        if exempt:
            env |= {"http_proxy": usual, "https_proxy": usual, "no_proxy": "localhost,127.0.0.1"}
        else:
            home.wrap_rpi("unset all_proxy; exec RPI")
        thread = start("--bypass", env=env).open(mcpServers=[server.entry()])
        assert use(thread, model, "mcp__remote__t", n=1) == "t"
        server.forget_sessions()
        assert use(thread, model, "mcp__remote__t", n=2) == "t"
        assert server.ran == [{"n": 1}, {"n": 2}]
        assert set(proxy.relayed) == (set() if exempt else {("socks", server.server_port)})
