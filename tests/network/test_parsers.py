"""Hosts, DNS packets, proxy requests, proxy settings and HTML. Nothing here opens a socket."""

import random
import re
import struct
import subprocess
import sys
from contextlib import suppress

import anyio
import pytest
from anyio.abc import ByteStream
from hypothesis import given
from hypothesis import strategies as st

from bridge.network.destinations import (
    Destination,
    as_address,
    is_forbidden,
    named_destination,
    normal_host,
    parse_destination,
)
from bridge.network.dns import Query
from bridge.network.html import as_markdown
from bridge.network.proxy import ProxyRequest
from bridge.network.user_proxy import ProxySettings
from bridge.worksite import own_ports
from tests.support.tools import ROOT


def joined(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=12).map("".join)


LABELS = st.lists(st.from_regex(r"[a-zA-Z][a-zA-Z0-9-]{0,20}", fullmatch=True), min_size=1, max_size=5)


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("Example.TEST.", "example.test:443"),
        ("bücher.test:80", "xn--bcher-kva.test:80"),
        ("faß。test", "xn--fa-hia.test:443"),
        ("ｅxample.test", "example.test:443"),
        ("my_host", "my_host:443"),
        ("203.0.113.7:22", "203.0.113.7:22"),
        ("[::ffff:203.0.113.7]", "203.0.113.7:443"),
        ("[2001:DB8:0::1]:80", "[2001:db8::1]:80"),
        *(
            (text, "localhost:443")
            for text in "LocalHost. app.localhost 127.0.0.1 [::1] 0.0.0.0 [::] １２７.0.0.1".split()
        ),
    ],
)
def test_one_spelling(text, normal):
    assert str(parse_destination(text, 443)) == normal


@pytest.mark.parametrize(
    "text",
    [
        *". a..test .a.test a.test.. -a a/b a@b *.test a: a:0 a:65536 a:-1 a:８ ::1 [a] [fe80::1%eth0]".split(),
        *"127.1 2130706433 0x7f000001 0177.0.0.1 1.2.3.256".split(),
        *["", "a b", "a\n", "a\0.test", "a\u202e.test", "\udc80", "a" * 64, "a." * 127 + "a"],
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_what_is_no_destination(text):
    with pytest.raises(ValueError, match="is not a host"):
        parse_destination(text, 443)


@given(
    joined("a", "B", ".", ":", "80", "[", "]", "::", "ü", "127.0.0.1", "\n", "%", "xn--") | st.ip_addresses().map(str)
)
def test_a_destination_is_plain_ascii_and_reads_back_as_itself(text):
    try:
        found = parse_destination(text, 443)
    except ValueError as error:
        assert str(error).isascii() and str(error).isprintable()
    else:
        assert re.fullmatch(r"[a-z0-9_.:-]{1,253}", found.host)
        assert parse_destination(str(found)) == found


def test_addresses_that_are_never_reached():
    never = "127.0.0.2 0.1.2.3 169.254.7.7 224.0.0.1 ::1 :: fe80::1 ff02::1 ::ffff:127.0.0.2 64:ff9b::169.254.7.7"
    assert [each for each in never.split() if not is_forbidden(as_address(each))] == []
    others = "203.0.113.7 10.0.0.1 192.168.1.1 100.64.0.1 2001:db8::1 fd12::1 64:ff9b::203.0.113.7"
    assert [each for each in others.split() if is_forbidden(as_address(each))] == []


def query(labels, kind=1):
    name = b"".join(bytes([len(label.encode())]) + label.encode() for label in labels)
    return b"id\1\0\0\1" + bytes(6) + name + struct.pack("!BHH", 0, kind, 1)


@given(LABELS, st.binary(max_size=20))
def test_a_query_is_answered_with_its_own_question(labels, extension):
    asked = Query((packet := query([*labels, "test"])) + extension)
    assert (asked.host, asked.wants_address) == (".".join([*labels, "test"]).lower(), True)
    answer = asked.reply("127.77.0.2")
    assert answer[: len(packet)] == b"id\x85\x80\0\1\0\1" + packet[8:]
    assert answer[len(packet) :] == struct.pack("!HHHIH4B", 0xC00C, 1, 1, 0, 4, 127, 77, 0, 2)
    assert not Query(query(labels, 28)).wants_address


@pytest.mark.parametrize("name", ["a.invalid", "203.0.113.7", "a b.test", "ü.test"])
def test_a_name_that_cannot_exist_gets_no_address(name):
    assert Query(query(name.split("."))).reply(None)[2:4] == b"\x85\x83"


@given(LABELS, st.integers(0, 60), st.integers(0, 5), st.binary(max_size=5))
def test_a_damaged_query_is_dropped_or_answered_briefly(labels, at, length, damage):
    packet = query(labels)[:at] + damage + query(labels)[at + length :]
    try:
        asked = Query(packet)
    except ValueError:
        return
    assert asked.host is None or normal_host(asked.host) == asked.host
    assert len(asked.reply(None)) <= len(packet)


class Client(ByteStream):
    def __init__(self, data, step):
        self.pieces, self.got = [data[at : at + step] for at in range(0, len(data), step)], b""

    async def receive(self, max_bytes=0):
        if not self.pieces:
            raise anyio.EndOfStream
        return self.pieces.pop(0)

    async def send(self, item):
        self.got += item

    async def send_eof(self):
        pass

    async def aclose(self):
        pass


@given(
    st.sampled_from(["CONNECT ", "GET http://", "GET https://", "GET "]),
    st.just("a.test:81") | joined("a.test", "@", "/", ":", "81", "?", "#", "\\", "[::1]"),
    joined("Proxy-Authorization: Basic ", "YTpi", "/w==", "\r\n", "Content-Length: 1"),
    st.integers(1, 99),
)
def test_a_request_has_one_valid_destination_or_is_declined(start, target, headers, step):
    client = Client(f"{start}{target} HTTP/1.0\r\n{headers}\r\n\r\n".encode(), step)
    request = ProxyRequest(client)
    if anyio.run(request.read):
        assert (parse_destination(str(request.to)), client.got) == (request.to, b"")
    else:
        assert re.match(rb"HTTP/1.1 400 [ -~]+\r\nConnection: close\r\n", client.got)


@pytest.mark.parametrize(
    ("entry", "to", "exempt"),
    [
        ("example.test", ("mcp.example.test", 443), True),
        (".Example.test", ("example.test", 443), True),
        ("*.example.test", ("mcp.example.test", 443), True),
        ("example.test", ("notexample.test", 443), False),
        ("example.test:443", ("example.test", 443), True),
        ("example.test:8443", ("example.test", 443), False),
        ("::1", ("::1", 80), True),
        ("[::1]:80", ("::1", 80), True),
        ("127.0.0.0/8", ("::1", 80), False),
    ],
)
def test_no_proxy_entries(entry, to, exempt):
    settings = ProxySettings({"all_proxy": "socks://127.0.0.1:1", "NO_PROXY": "*", "no_proxy": f"other, {entry}"})
    assert (settings.proxy_for("https", Destination(*to)) is None) == exempt


@given(joined("http://", "socks://", "proxy.test", ":", "80", "[", "]", "/"), joined("/", "@", "[", "#", ":"))
def test_a_proxys_password_is_never_shown(rest, more):
    try:
        shown = repr(
            ProxySettings({"all_proxy": f"me:s3cret{more}@{rest}"}).proxy_for("http", Destination("a.test", 80))
        )
    except ValueError as error:
        shown = str(error)
    assert "s3cret" not in shown


@given(
    joined(*"<p> </p> <li> <ol start=²> <td colspan=x> <tr> <table> <pre> <h7> <a href> <!-- <![ &# < > word".split())
)
def test_any_html_is_converted_or_refused(text):
    with suppress(ValueError):
        assert as_markdown(f"<h1>first</h1>{text}").startswith("# first")


def read_long_inputs(seed):
    """Each is a few pieces, repeated up to the most that can reach its parser."""
    chance = random.Random(seed)

    def repeated(size, *pieces):
        unit = "".join(chance.choices(pieces, k=chance.randint(1, 4)))
        return chance.choice(pieces) + unit * (size // len(unit)) + chance.choice(pieces)

    for _ in range(60):
        name = repeated(200_000, "a", "1", ".", ":", "[", "]", "ü", "xn--", "-", "@", "/", "://", "0x", "%")
        for parse in (parse_destination, named_destination, lambda text: own_ports.of_proxies({"all_proxy": text})):
            with suppress(ValueError):
                parse(name)
        with suppress(ValueError):
            Query(query([])[:12] + repeated(500, "\1", "a", "\xc0", "\x0c", "?", "\0").encode("latin-1")).reply(None)
        head = repeated(200_000, "GET http://a.test", "CONNECT ", "/", " ", "\r\n", "\r\n ", "A: b", ":", " HTTP/1.1")
        anyio.run(ProxyRequest(Client(head.encode(), chance.choice([500, 65_536]))).read)
    for _ in range(12):
        page = repeated(40_000, *"<p> <li> <ul> <table> <td colspan=999> <tr> <b> </p> <!-- <a < & word <br>".split())
        with suppress(ValueError):
            as_markdown(page)


@pytest.mark.linux
def test_no_input_takes_much_memory_or_processor_time():
    caps = "import resource as r; r.setrlimit(r.RLIMIT_AS, (1 << 30,) * 2); r.setrlimit(r.RLIMIT_CPU, (40, 40))"
    program = f"{caps}; from tests.network.test_parsers import read_long_inputs; read_long_inputs(0)"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
