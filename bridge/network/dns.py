"""As much of DNS as it takes to give each name an address of our choosing. Pure."""

import struct
from contextlib import suppress
from ipaddress import IPv4Address

from bridge.network.destinations import as_address, normal_host

_HEADER_BYTES = 12
_IPV4_ADDRESS = b"\0\1\0\1"  # Type A, class IN.
_NO_SUCH_NAME = 3


class Query:
    """Raises `ValueError` for a packet that is not one plain question."""

    def __init__(self, packet: bytes) -> None:
        labels, at = [], _HEADER_BYTES
        while at < len(packet) and 0 < packet[at] < 64:
            labels.append(packet[at + 1 : at + 1 + packet[at]])
            at += 1 + packet[at]
        if len(packet) < at + 5 or packet[at] or packet[2] & 0xF8 or packet[4:6] != b"\0\1":
            raise ValueError("not a DNS query")
        self._packet = packet[: at + 5]
        self.wants_address = self._packet.endswith(_IPV4_ADDRESS)
        self.host: str | None = None  # None for a name that cannot exist.
        with suppress(ValueError):
            host = normal_host(b".".join(labels).decode("ascii"))
            self.host = None if f".{host}".endswith(".invalid") or as_address(host) else host

    def reply(self, address: str | None) -> bytes:
        """Without an address, it says that the name has no record of the kind that was asked for."""
        flags = 0x8480 | (self._packet[2] & 1) << 8 | (0 if self.host else _NO_SUCH_NAME)
        header = self._packet[:2] + struct.pack("!5H", flags, 1, bool(address), 0, 0)
        # The record points back at the question's name, and may not be cached.
        record = b"\xc0\x0c" + _IPV4_ADDRESS + b"\0\0\0\0\0\4" + IPv4Address(address).packed if address else b""
        return header + self._packet[_HEADER_BYTES:] + record
