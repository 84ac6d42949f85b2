"""`web_fetch` goes by the rules for hosts. tests/network has the fetching itself."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bridge.tools.web_fetch import PAGE_CHARS
from tests.support.approvals import outcome, printed
from tests.support.home import write
from tests.support.internet import DOMAIN, FAR
from tests.support.model import call
from tests.support.packages import HOST, URL
from tests.support.undoing import say

PAGE = call("web_fetch", url=f"{URL}/page.html")


@pytest.mark.linux
@pytest.mark.parametrize("mode", ["ask", "auto", "plan"])
def test_a_page_comes_as_markdown_after_a_question(online, model, internet, mode):
    write(internet.folder / "page.html", "<h1>Title</h1><script>noise()</script><p>Some <b>text</b>")
    thread = online(mode)
    assert (outcome(thread, model, PAGE), internet.lookups) == ("asks", [])
    assert outcome(thread, model, PAGE, "allow_always") == "asks"
    assert printed(thread, model, PAGE).endswith("# Title\n\nSome **text**")


@pytest.mark.linux
def test_a_host_for_fetching_is_not_open_to_commands_but_the_reverse_holds(online, model, internet):
    write(internet.folder / "page.html", "text")
    thread = online()
    outcome(thread, model, PAGE, "allow_always")
    assert outcome(thread, model, f"curl {URL}") == "asks"
    say(thread, f"/permissions allow --host other.{DOMAIN}")
    assert printed(thread, model, call("web_fetch", url=f"https://other.{DOMAIN}/page.html")).endswith("text")


@pytest.mark.linux
def test_a_redirect_to_another_host_asks_again(online, model, internet):
    moved = f"HTTP/1.0 302 Found\r\nLocation: https://other.{DOMAIN}/\r\n\r\n".encode()
    internet.far.serve(FAR, 81, lambda each: each.recv(4096) and each.sendall(moved))
    thread = online()
    say(thread, f"/permissions allow --fetch {HOST}:81")
    assert outcome(thread, model, call("web_fetch", url=f"http://{HOST}:81")) == "asks"
    assert (f"other.{DOMAIN}" in thread.asked[0]["toolCall"]["title"].replace("\\", ""), internet.requests) == (
        True,
        [],
    )


@pytest.mark.linux
def test_a_long_text_comes_in_pages_and_is_fetched_once(online, model, internet):
    write(internet.folder / "long.txt", "a" * PAGE_CHARS + "the rest")
    thread, url = online("bypass"), f"{URL}/long.txt"
    assert "Page 1 of 2" in printed(thread, model, call("web_fetch", url=url))
    assert printed(thread, model, call("web_fetch", url=url, page=2)).endswith("]\n\nthe rest")
    assert "The text has 2" in printed(thread, model, call("web_fetch", url=url, page=3))
    assert len(internet.requests) == 1


@pytest.mark.parametrize("url", ["file:///etc/passwd", "example.test", "https://name:word@example.test", ""])
def test_what_is_no_plain_web_address_is_refused_unasked(thread, model, url):
    assert outcome(thread, model, call("web_fetch", url=url)) == "refused"


def test_a_page_of_this_machine_is_fetched_on_every_system(thread, model, home):
    folder = write(home.root / "site" / "page.html", "<meta charset=utf-8><h1>Título</h1><p>Some <b>text</b>").parent
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = call("web_fetch", url=f"http://localhost:{server.server_port}/page.html")
        assert outcome(thread, model, page, "allow_once") == "asks"
        server.shutdown()
    assert model.heard("tool")[-1].endswith("# Título\n\nSome **text**")
