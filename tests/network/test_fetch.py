"""Fetching a page. Other hosts, TLS and the user's proxy are in `test_way_out.py`."""

import gzip
import time

import anyio
import pytest

from bridge.network import fetch as fetching
from bridge.network import html
from bridge.network.destinations import Unreached
from bridge.network.fetch import MAX_BYTES, FetchError, fetch
from tests.network.pages import page
from tests.support.home import write

pytestmark = pytest.mark.anyio

HTML = """<!doctype html><title>Tiny docs</title><style>p {}</style><script>run()</script>
<h1>Use</h1><p>Call <code>a_b</code> with snake_case, see <a href="../next">this</a>.<img alt=dot src="data:,AAAA">
<ul><li>one<li>two</ul><pre>if a &lt; b:
    pass</pre><svg><text>icon</text></svg><table><tr><th>k<th>v<tr><td>1<td>2</table>"""
MARKDOWN = """Tiny docs

# Use

Call `a_b` with snake_case, see [this](../next).![dot]()

- one
- two

```
if a < b:
    pass
```

| k | v |
| --- | --- |
| 1 | 2 |"""


@pytest.fixture
def get(site):
    async def get(answer=None, url=site.url, wait_s=0):
        async def judge(to):
            site.judged.append(str(to))
            await anyio.sleep(wait_s)
            return None if str(to) == f"localhost:{site.port}" else "no"

        site.pages["/"] = answer
        return await fetch(url, judge, {"no_proxy": "*"}, lambda port: False)

    site.judged = []
    return get


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        (page(HTML, "text/html"), MARKDOWN),
        (page(gzip.compress(HTML.encode()), "Text/HTML; charset=utf-8", content_encoding="gzip"), MARKDOWN),
        (page("<html><b>a</b>", None), "**a**"),
        (page("<meta charset=koi8-r>да".encode("koi8-r"), "text/html"), "да"),
        (page("да".encode("cp1251"), "text/plain; charset=windows-1251"), "да"),
        (page("да".encode("utf-16"), "text/plain"), "да"),
        (page("\ufeffда", "text/plain; charset=latin-1"), "да"),
        (page("да", "text/plain; charset=punycode"), "да"),
        (page("да", "text/plain; charset=iso-unknown"), "да"),
        (page('{"a": "<b>"}', "application/json"), '{"a": "<b>"}'),
        (page("# A\r\n<b>", "application/octet-stream"), "# A\r\n<b>"),
        (page(""), ""),
    ],
    ids=lambda value: ascii(value[:12]) if isinstance(value, str) else "",
)
async def test_html_becomes_markdown_and_other_text_stays(get, answer, text):
    assert (await get(answer)).text == text


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (page("PNG", "image/png"), r"not text \(image/png\)"),
        (page("%PDF", "application/pdf"), "not text"),
        (page(b"a\0b"), "not text"),
        (page(b"\x89\xff", None), "not text"),
        (page("Gone", status=404), "answered HTTP 404 Not Found"),
        (page(b"a" * (MAX_BYTES + 1)), "larger than 5 MiB"),
        (page(gzip.compress(bytes(8 * MAX_BYTES), 1), content_encoding="gzip"), "larger than 5 MiB"),
        (page(gzip.compress(gzip.compress(b"a")), content_encoding="gzip, gzip"), "not asked for"),
        (page("", status=302, location="/"), "more than 10 times"),
        (page("", status=302, location="file:///etc/hosts"), "localhost redirects to something that is not an http"),
        (page("", status=302, location="//me:secret@a.test/"), "no credentials are sent"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_what_cannot_be_shown_is_refused(get, answer, problem):
    with pytest.raises(FetchError, match=problem):
        await get(answer)


@pytest.mark.parametrize(
    "answer", [b"", b"SSH\r\n\r\n", page("a", content_length=9), page("a", content_encoding="gzip")]
)
async def test_a_broken_answer_names_the_host(get, answer):
    with pytest.raises(Unreached, match=r"localhost:\d+ could not be reached: \w"):
        await get(answer)


@pytest.mark.parametrize(
    "url", ["", "a.test", "ftp://a.test", "http://", "http://a b", "http://a:0", "http://me@a.test"]
)
async def test_a_bad_url_is_refused_unjudged(site, get, url):
    with pytest.raises(FetchError):
        await get(url=url)
    assert site.judged == []


async def test_a_redirect_is_judged_again_only_for_another_host(site, get):
    site.pages["/next"] = b"HTTP/1.0 301 Moved\r\nLocation: " + "https://Bücher.test/".encode() + b"\r\n\r\n"
    with pytest.raises(Unreached, match="was refused: no"):
        await get(page("", status=302, location="next"))
    assert site.judged == [f"localhost:{site.port}", "xn--bcher-kva.test:443"]


async def test_no_credentials_are_sent(site, get, tmp_path, monkeypatch):
    monkeypatch.setenv("NETRC", str(write(tmp_path / "netrc", "default login me password secret")))
    site.pages["/next"] = page("there")
    found = await get(page("", status=302, location="/next#part", set_cookie="a=b"))
    assert (found.url, found.text) == (f"{site.url}/next", "there")
    names = {line.partition(":")[0] for _, head in site.requests for line in head.strip().splitlines()[1:]}
    assert names == {"Host", "User-Agent", "Accept", "Accept-Encoding"}


async def test_the_limit_on_time_counts_the_server_and_not_the_user(get, monkeypatch):
    def drip(connection):
        connection.sendall(page("", content_length=None))
        while connection.send(b"."):
            time.sleep(0.02)

    monkeypatch.setattr(fetching, "TIME_LIMIT_S", 1)
    assert (await get(page("a"), wait_s=1.1)).text == "a"
    with pytest.raises(FetchError, match="did not send the page within"):
        await get(drip)


def test_any_depth_of_nesting_keeps_the_text():
    assert html.as_markdown("<div><b>a" * 3000).count("a") == 3000


@pytest.mark.parametrize(
    ("limit", "value", "text"),
    [
        ("_MAX_CHARACTERS", 10_000, "<blockquote>" * 90 + "a\n" * 100),
        ("_MAX_ELEMENTS", 100, "<br>" * 101),
        ("TIME_LIMIT_S", 0.1, "<ol>" + "<li>a" * 50_000),
    ],
    ids=["text", "elements", "time"],
)
def test_a_page_that_would_take_too_much_is_refused(limit, value, text, monkeypatch):
    monkeypatch.setattr(html, limit, value)
    with pytest.raises(ValueError, match="too intricate"):
        html.as_markdown(text)
