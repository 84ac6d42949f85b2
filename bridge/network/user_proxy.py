"""Which of the user's proxies, if any, their settings name for a host."""

import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, getproxies_environment, proxy_bypass

from bridge.network.destinations import Destination

# GNOME writes `socks://` for SOCKS 5.
_SCHEMES = {"http": "http", "https": "https", "socks": "socks5", "socks5": "socks5", "socks5h": "socks5"}
_PORTS = {"http": 80, "https": 443, "socks5": 1080}
_LOOPBACK = "localhost 127.0.0.0/8 ::1"


@dataclass(frozen=True)
class UserProxy:
    scheme: str
    place: Destination
    login: tuple[str, str] | None = field(repr=False)

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.place}"


class ProxySettings:
    """Making one may read the system's settings, so use a thread."""

    def __init__(self, env: Mapping[str, str]) -> None:
        # A name in lower case sorts last, and so wins.
        named = {name.lower()[:-6]: env[name] for name in sorted(env) if name.lower().endswith("_proxy")}
        # macOS and Windows have settings of their own.
        self._are_the_systems = not any(named.values()) and not getproxies_environment()
        self._settings = {**getproxies(), "no": _LOOPBACK} if self._are_the_systems else named

    def proxy_for(self, scheme: str, to: Destination) -> UserProxy | None:
        """Raises `ValueError`. It blocks: Windows looks the host up, to compare it with its list of exceptions."""
        key = scheme if self._settings.get(scheme) else "all"
        given, exempt = self._settings.get(key, "").strip(), self._settings.get("no", "").replace(",", " ").lower()
        if not given or any(_exempts(entry, to) for entry in exempt.split()):
            return None
        if self._are_the_systems and proxy_bypass(to.host):
            return None
        kind, _, rest = given.rpartition("://")
        userinfo, _, address = rest.rpartition("@")
        user, _, password = map(unquote, userinfo.partition(":"))
        with suppress(KeyError, ValueError):
            kind, url = _SCHEMES[kind.lower() or "http"], urlsplit(f"//{address}")
            if url.hostname:
                place = Destination(url.hostname, url.port or _PORTS[kind])
                return UserProxy(kind, place, (user, password) if userinfo else None)
        # The setting itself stays out of the message, because it may hold a password.
        raise ValueError(
            f"{key}_proxy is not the URL of an HTTP, HTTPS or SOCKS 5 proxy; correct it, or add {to.host} to no_proxy"
        )


def _exempts(entry: str, to: Destination) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(to.host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    domain = "." + entry.rpartition("://")[2].lstrip("*.")
    return entry == "*" or f".{to.host}".endswith(domain) or f".{to}".endswith(domain)
