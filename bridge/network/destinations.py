"""Where a connection is to go, in the one spelling that is judged, shown and connected to. Pure."""

import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import idna
from msgspec import Struct

LOCALHOST = "localhost"
LOOPBACKS = ("127.0.0.1", "::1")

# Resolvers read a name that ends in a number, such as 127.1 or 0x7f000001, as an address.
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*(?!(?:\d+|0x[0-9a-f]*)\Z)[a-z0-9_][a-z0-9_-]{0,62}")
_AUTHORITY = re.compile(r"(?:\[([^\]:]*+:[^\]]*+)\]|([^:]*))(?::([0-9]{1,5}))?")
_MAX_NAME = 253
# Two clouds serve a machine's credentials on an address that is not link-local, as the others' is.
_NEVER = [ip_network(each) for each in ("0.0.0.0/8", "::/96", "100.100.100.200", "fd00:ec2::254")]
_NAT64 = ip_network("64:ff9b::/96")


class Destination(Struct, frozen=True):
    host: str  # As `normal_host` gives it. `LOCALHOST` is the host's loopback.
    port: int  # 0 in the report of a name that was only looked up.

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    @property
    def name(self) -> str:
        """As rules and questions have it. One answer holds for both ports of the web, except on this machine."""
        return str(Destination(self.host, 0) if self.port in (80, 443) and self.host != LOCALHOST else self)


class Unreached(Exception):
    """A destination that was refused, by the judge or by our own checks, or that could not be reached."""

    def __init__(self, destination: Destination, reason: str, *, refused: bool = False) -> None:
        super().__init__(f"{destination} {'was refused' if refused else 'could not be reached'}: {reason}")
        self.destination, self.reason, self.refused = destination, reason, refused


def as_address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(host)
        return getattr(address, "ipv4_mapped", None) or address
    return None


def normal_host(text: str) -> str:
    """A name in lower-case ASCII with no last dot, an address in its short form, or `LOCALHOST`. Raises ValueError."""
    host = text.lower() if text.isascii() else ""
    if not host and len(text) <= _MAX_NAME:
        with suppress(ValueError):
            host = idna.encode(text, uts46=True).decode()
    host = host.removesuffix(".")
    if "%" not in host and (address := as_address(host)):
        return LOCALHOST if str(address) in LOOPBACKS or address.is_unspecified else str(address)
    if len(host) > _MAX_NAME or not _NAME.fullmatch(host):
        raise ValueError(f"{text[:80]!a} is not a host name or an address")
    return LOCALHOST if f".{host}".endswith(f".{LOCALHOST}") else host


def parse_destination(text: str, default_port: int = 0) -> Destination:
    """Reads `host:port`, `[IPv6]:port` or, with a default, a host alone. Raises `ValueError`."""
    found = _AUTHORITY.fullmatch(text)
    if not found or not 0 < (port := int(found[3] or default_port)) < 2**16:
        raise ValueError(f"{text[:80]!a} is not a host and a port from 1 to 65535, such as example.test:443")
    return Destination(normal_host(found[1] or found[2]), port)


def named_destination(text: str) -> Destination:
    """As people and models write one, which may be a whole URL. Raises `ValueError`."""
    scheme, _, rest = text.strip().partition("://") if "://" in text else ("", "", text.strip())
    authority = re.split("[/?#]", rest)[0].rpartition("@")[2]
    to = parse_destination(authority, 80 if scheme == "http" else 443)
    if to.host == LOCALHOST and not scheme and not authority.endswith(f":{to.port}"):
        raise ValueError("a service on this machine needs its port, as in localhost:5432")
    return to


def is_forbidden(address: IPv4Address | IPv6Address) -> bool:
    """Whether, on any machine, it leads to the machine itself, to its link or to no single host."""
    if address in _NAT64:
        address = IPv4Address(address.packed[-4:])
    return address.is_loopback or address.is_link_local or address.is_multicast or any(address in n for n in _NEVER)
