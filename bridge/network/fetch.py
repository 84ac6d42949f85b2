"""A page's text, for `web_fetch`. Its imports are slow, so import it in a thread."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress

import anyio
import httpx2
from anyio.to_thread import run_sync
from bs4.dammit import EncodingDetector
from msgspec import Struct

from bridge import __version__
from bridge.network.destinations import Destination, Unreached, parse_destination
from bridge.network.html import as_markdown
from bridge.network.outbound import Judge, Outbound, Way, certificates

MAX_BYTES = 5 * 2**20
MAX_REDIRECTS = 10
TIME_LIMIT_S = 30  # For all the requests together. The time that the judge takes does not count.
_NEXT_ADDRESS_S = 3
_PORTS = {"http": 80, "https": 443}
_HEADERS = {
    "User-Agent": f"rpi-acp-bridge/{__version__}",
    "Accept": "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5",
    "Accept-Encoding": "gzip",
}
_BINARY = re.compile(r"(image/(?!svg)|audio/|video/|font/|application/(pdf|g?zip)$)")
# Python also has codecs that are no character sets, such as punycode, which can take minutes.
_CHARSET = re.compile(r"utf-?(8|16)|iso|latin|windows|cp|koi8|shift|euc|gb|big5", re.IGNORECASE)


class FetchError(Exception):
    """The message is a whole sentence."""


class WebPage(Struct, frozen=True):
    url: str  # After any redirects. The text's relative links start from it.
    text: str


async def fetch(url: str, judge: Judge, env: Mapping[str, str], is_reserved: Callable[[int], bool]) -> WebPage:
    """Raises `Unreached` or `FetchError`. `env` names the user's proxy, and `is_reserved` the bridge's own ports."""
    outbound = await run_sync(Outbound, env, is_reserved)
    address, left_s = httpx2.URL(), float(TIME_LIMIT_S)
    ways: dict[tuple[str, Destination], Way] = {}
    for _ in range(MAX_REDIRECTS + 1):
        address, to = _locate(address, url)
        if not (way := ways.get((address.scheme, to))):
            way = ways[address.scheme, to] = await outbound.find(to, judge, address.scheme)
        with anyio.move_on_after(left_s) as limit:
            response, body = await _get(address, way)
        if limit.cancelled_caught:
            raise FetchError(f"{to} did not send the page within {TIME_LIMIT_S} seconds.")
        if not response.has_redirect_location:
            return WebPage(str(address), await run_sync(_text, response, body, abandon_on_cancel=True))
        url, left_s = response.headers["location"], limit.deadline - anyio.current_time()
    raise FetchError(f"The page redirects more than {MAX_REDIRECTS} times.")


def _locate(base: httpx2.URL, url: str) -> tuple[httpx2.URL, Destination]:
    with suppress(httpx2.InvalidURL, ValueError, KeyError):
        address = base.join(url.strip()).copy_with(fragment=None)
        if address.userinfo:
            raise FetchError("The URL holds a user name or a password, and no credentials are sent. Leave them out.")
        return address, parse_destination(address.netloc.decode(), _PORTS[address.scheme])
    what = f"{base.host} redirects to something that" if base.host else "This"
    raise FetchError(f"{what} is not an http or https URL with a valid host, such as https://example.test/page.")


async def _get(url: httpx2.URL, way: Way) -> tuple[httpx2.Response, bytes]:
    """With a bare transport, because a client would add cookies and follow redirects."""
    proxy = httpx2.Proxy(way.proxy.url, auth=way.proxy.login) if way.proxy else None
    headers = {"Host": url.netloc.decode(), **_HEADERS}
    hosts = [way.to.host] if proxy else list(way.addresses)
    async with await run_sync(_transport, proxy) as transport:
        while True:
            checked = url.copy_with(host=hosts.pop(0))
            extensions = {"sni_hostname": way.to.host, "timeout": {"connect": _NEXT_ADDRESS_S if hosts else None}}
            try:
                request = httpx2.Request("GET", checked, headers=headers, extensions=extensions)
                response = await transport.handle_async_request(request)
                return response, b"" if response.has_redirect_location else await _body(response, way.to)
            except httpx2.RequestError as error:
                if not (hosts and isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)):
                    through = f"through the proxy {way.proxy.place}: " if way.proxy else ""
                    raise Unreached(way.to, through + (str(error)[:200] or "it hung up")) from None


def _transport(proxy: httpx2.Proxy | None) -> httpx2.AsyncHTTPTransport:
    if proxy and proxy.url.scheme == "https":
        proxy.ssl_context = certificates()
    return httpx2.AsyncHTTPTransport(verify=certificates(), proxy=proxy)


def _media_type(response: httpx2.Response) -> str:
    found = re.match(r"[a-z]{1,20}/[a-z0-9.+-]{1,80}", response.headers.get("content-type", "").lower())
    return found[0] if found else ""


def _not_text(kind: str) -> FetchError:
    return FetchError(f"The page is not text ({kind or 'its type is not given'}). Download it with a command instead.")


async def _body(response: httpx2.Response, to: Destination) -> bytes:
    if not response.is_success:
        status = f"{response.status_code} {httpx2.codes.get_reason_phrase(response.status_code)}"
        raise FetchError(f"{to} answered HTTP {status.strip()}.")
    if _BINARY.match(kind := _media_type(response)):
        raise _not_text(kind)
    # Compression within compression could keep us busy for long without giving one byte.
    if response.headers.get("content-encoding", "").lower() not in ("", "identity", "gzip", "deflate"):
        raise FetchError(f"{to} compressed the page in a way that was not asked for.")
    body = bytearray()
    async for data in response.aiter_bytes():
        body += data
        if len(body) > MAX_BYTES:
            raise FetchError(f"The page is larger than {MAX_BYTES >> 20} MiB. Download it with a command instead.")
    return bytes(body)


def _text(response: httpx2.Response, body: bytes) -> str:
    kind = _media_type(response)
    is_html = kind in ("text/html", "application/xhtml+xml") or (not kind and b"<html" in body[:1024].lower())
    body, marked = EncodingDetector.strip_byte_order_mark(body)
    charset = marked or response.charset_encoding or EncodingDetector.find_declared_encoding(body[:4096], is_html) or ""
    try:
        text = body.decode(charset if _CHARSET.match(charset) else "utf-8", errors="replace")
    except (LookupError, ValueError):
        text = body.decode(errors="replace")
    if "\0" in text or ("\ufffd" in text and not is_html and not kind.startswith("text/")):
        raise _not_text(kind)
    try:
        return as_markdown(text) if is_html else text
    except ValueError as error:
        raise FetchError(f"The page cannot be converted: {error}. Download it with a command instead.") from None
