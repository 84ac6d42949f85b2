"""Sending each HTTP request through the proxy that the user's settings name for it.

httpx sets up every proxy in the environment at once, so one that it cannot use fails even a request that needs none.
"""

import os
import ssl

import httpx2
from anyio.to_thread import run_sync

from bridge.network.destinations import Destination
from bridge.network.user_proxy import ProxySettings


class Transports:
    """The certificates and proxy settings for one server's requests. Making one reads files, so use a thread."""

    def __init__(self) -> None:
        self._certificates = httpx2.create_ssl_context()
        self._settings = ProxySettings(os.environ)

    def new(self) -> httpx2.AsyncBaseTransport:
        return _ByOrigin(self._certificates, self._settings)


class _ByOrigin(httpx2.AsyncBaseTransport):
    def __init__(self, certificates: ssl.SSLContext, settings: ProxySettings) -> None:
        self._certificates = certificates
        self._settings = settings
        self._pools: dict[tuple[str, bytes], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        origin = request.url.scheme, request.url.netloc
        if origin not in self._pools:
            proxy = await run_sync(self._proxy_for, request.url, abandon_on_cancel=True)
            self._pools.setdefault(origin, httpx2.AsyncHTTPTransport(verify=self._certificates, proxy=proxy))
        return await self._pools[origin].handle_async_request(request)

    def _proxy_for(self, url: httpx2.URL) -> httpx2.Proxy | None:
        to = Destination(url.host, url.port or (443 if url.scheme == "https" else 80))
        try:
            proxy = self._settings.proxy_for(url.scheme, to)
            return httpx2.Proxy(proxy.url, auth=proxy.login) if proxy else None
        except (ValueError, httpx2.InvalidURL) as error:
            raise httpx2.ProxyError(str(error)) from None

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()
