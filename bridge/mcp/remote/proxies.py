"""Sending each HTTP request through the proxy that the user's settings name for it.

httpx sets up every proxy in the environment at once, so one that it cannot use fails even a request that needs none.
"""

import ipaddress
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from urllib.request import getproxies, getproxies_environment, proxy_bypass

import httpx2
from anyio.to_thread import run_sync

# GNOME writes `socks://` for SOCKS 5.
_SCHEMES = {"http": "http", "https": "https", "socks": "socks5", "socks5": "socks5", "socks5h": "socks5h"}
_LOOPBACK = "localhost 127.0.0.0/8 ::1"


def proxy_for(url: httpx2.URL, settings: Mapping[str, str]) -> httpx2.Proxy | None:
    """`settings` is what `getproxies` gives: `https_proxy` under `https`, `no_proxy` under `no`, and so on."""
    key = url.scheme if settings.get(url.scheme) else "all"
    given = settings.get(key, "").strip()
    if not given or any(_exempts(entry, url) for entry in settings.get("no", "").replace(",", " ").lower().split()):
        return None
    scheme, _, rest = given.rpartition("://")
    with suppress(KeyError, ValueError, httpx2.InvalidURL):
        return httpx2.Proxy(f"{_SCHEMES[scheme.lower() or 'http']}://{rest}")
    # The setting itself stays out of the message, because it may hold a password.
    raise httpx2.ProxyError(
        f"{key}_proxy is not the URL of an HTTP, HTTPS or SOCKS 5 proxy; correct it, or add {url.host} to no_proxy"
    )


def _exempts(entry: str, url: httpx2.URL) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    host = f"[{url.host}]" if ":" in url.host else url.host
    port = url.port or (443 if url.scheme == "https" else 80)
    domain = "." + entry.rpartition("://")[2].lstrip("*.")
    return entry == "*" or f".{host}".endswith(domain) or f".{host}:{port}".endswith(domain)


class Network:
    """The certificates and proxy settings for one server's requests. Making one reads files, so use a thread."""

    def __init__(self) -> None:
        self._certificates = httpx2.create_ssl_context()
        self._settings = getproxies()
        self._are_the_systems = not getproxies_environment()  # macOS and Windows have settings of their own.

    def transport(self) -> httpx2.AsyncBaseTransport:
        return _ByOrigin(self._certificates, self._proxy_for)

    def _proxy_for(self, url: httpx2.URL) -> httpx2.Proxy | None:
        """It blocks: Windows looks the host up, to compare it with its list of exceptions."""
        if not self._are_the_systems:
            return proxy_for(url, self._settings)
        proxy = proxy_for(url, {**self._settings, "no": _LOOPBACK})
        return None if proxy and proxy_bypass(url.host) else proxy


class _ByOrigin(httpx2.AsyncBaseTransport):
    def __init__(self, certificates: ssl.SSLContext, proxy_for: Callable[[httpx2.URL], httpx2.Proxy | None]) -> None:
        self._certificates = certificates
        self._proxy_for = proxy_for
        self._pools: dict[tuple[str, bytes], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        origin = request.url.scheme, request.url.netloc
        if origin not in self._pools:
            proxy = await run_sync(self._proxy_for, request.url, abandon_on_cancel=True)
            self._pools.setdefault(origin, httpx2.AsyncHTTPTransport(verify=self._certificates, proxy=proxy))
        return await self._pools[origin].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()
