"""The proxy as macOS has it: on the host's loopback, for whoever has a running command's token."""

import base64
import socket
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import anyio
import pytest

from bridge.host.tasks import background
from bridge.network import listeners, proxy
from bridge.network.network import Network
from tests.network.pages import page

pytestmark = [pytest.mark.anyio, pytest.mark.posix]


class Keeper:
    def __init__(self, port):
        self.port, self.judged, self.reported = port, [], []

    async def judge(self, to, command):
        self.judged.append((str(to), command))
        if to.host == "fault.test":
            raise RuntimeError("a fault of the caller's")
        return None if str(to) == f"localhost:{self.port}" else "no\r\nX-Injected: ж"

    def is_reserved(self, port):
        return False

    def report(self, event, command):
        self.reported.append(event)


@asynccontextmanager
async def opened(site):
    async with background() as tasks:
        network = Network(tasks, keeper := Keeper(site.port), {"no_proxy": "*"})
        yield network, keeper, await network.begin("it")


async def curl(variables, *arguments):
    done = await anyio.run_process(["/usr/bin/env", "curl", "-qsS", *arguments], env=variables, check=False)
    return (done.stdout + done.stderr).decode()


async def ask(network, variables, head):
    login = base64.b64encode(f"command:{urlsplit(variables['http_proxy']).password}".encode())
    async with await anyio.connect_tcp(network.proxy.host, network.proxy.port) as stream:
        await stream.send(head.replace(b"\r\n", b"\r\nProxy-Authorization: Basic %b\r\n" % login, 1))
        return await stream.receive()


async def test_only_a_running_commands_token_opens_it(site):
    site.pages["/"] = page("hello")
    async with opened(site) as (network, keeper, variables):
        assert await curl(variables, site.url) == await curl(variables, "--proxytunnel", site.url) == "hello"
        # As git does, it sends the token only when it is asked for it.
        assert await curl(variables, "--proxy-anyauth", "--proxytunnel", site.url) == "hello"
        for login in ("", "command:wrong@"):
            assert "needs the user name" in await curl({"http_proxy": f"http://{login}{network.proxy}"}, site.url)
        await network.begin("other")
        network.end("it")
        assert "needs the user name" in await curl(variables, site.url)
    assert keeper.judged == [(f"localhost:{site.port}", "it")] * 3
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((network.proxy.host, network.proxy.port))


async def test_it_does_not_lead_to_itself(site):
    async with opened(site) as (network, keeper, variables):
        assert "the bridge's own" in await curl(variables, f"http://{network.proxy}")
        assert network.proxy.port in listeners.own_ports()
    assert keeper.judged == []


@pytest.mark.parametrize(
    "head",
    [
        b"\x16\x03\x01\x02\x00\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n",
        b"GET ftp://a.test/ HTTP/1.0\r\n\r\n",
        b"CONNECT a.test HTTP/1.0\r\n\r\n",
        b"CONNECT a.test:65536 HTTP/1.0\r\n\r\n",
        b"CONNECT a%0a.test:443 HTTP/1.0\r\n\r\n",
        b"CONNECT 2130706433:443 HTTP/1.0\r\n\r\n",
        b"POST http://a.test HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        pytest.param(b"GET http://a.test HTTP/1.0\r\nLong: " + b"a" * 300_000, id="endless"),
    ],
)
async def test_a_bad_request_is_declined_unjudged(site, head):
    async with opened(site) as (network, keeper, variables):
        assert (await ask(network, variables, head)).startswith(b"HTTP/1.1 400 ")
    assert keeper.judged == []


async def test_a_client_that_never_finishes_its_request_is_dropped(site, monkeypatch):
    monkeypatch.setattr(proxy, "_HEAD_S", 0.05)
    async with opened(site) as (network, _, variables):
        with pytest.raises(anyio.BrokenResourceError):
            await ask(network, variables, b"GET http://a.test HTTP/1.0\r\n")


async def test_a_reason_stays_out_of_the_headers(site):
    async with opened(site) as (network, keeper, variables):
        answer = await ask(network, variables, b"GET http://me@b.test@A.test/ HTTP/1.0\r\n\r\n")
    assert answer.startswith(b"HTTP/1.1 403 a.test:80 was refused: no??X-Injected: ?\r\nConnection")
    assert [(str(each.destination), each.refused) for each in keeper.reported] == [("a.test:80", True)]


async def test_a_judges_fault_costs_one_connection(site, caplog):
    site.pages["/"] = page("hello")
    async with opened(site) as (_, _, variables):
        assert "reset" in await curl(variables, "http://fault.test")
        assert await curl(variables, site.url) == "hello"
    assert "a fault of the caller's" in caplog.text


async def test_a_second_request_on_a_connection_goes_nowhere(site):
    site.pages["/"] = page("hello")
    async with opened(site) as (network, _, variables):
        both = b"".join(f"GET {site.url}/{path} HTTP/1.1\r\nHost: a\r\n\r\n".encode() for path in ("", "second"))
        assert b"Connection: close" in await ask(network, variables, both)
    assert [path for path, _ in site.requests] == ["/"]


async def test_an_answer_that_is_cut_short_is_an_error(site):
    site.pages["/"] = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n"
    async with opened(site) as (_, _, variables):
        assert "curl: (" in await curl(variables, "--http1.0", site.url)
