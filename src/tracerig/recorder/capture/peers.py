"""Whom a connection leads to."""

import os
import sys
from collections.abc import Iterable
from typing import NamedTuple

_AF_UNIX, _AF_INET, _AF_INET6 = 1, 2, 10


class Peer(NamedTuple):
    port: int | None = None
    # An IP address, or a Unix socket's path. Behind a proxy, this and the port are the proxy's.
    address: str | None = None
    # The name that the program asked for in its TLS handshake.
    host: str | None = None


def peer_of(sockaddr: bytes) -> Peer:
    family, port = int.from_bytes(sockaddr[:2], sys.byteorder), int.from_bytes(sockaddr[2:4])
    if family == _AF_UNIX:
        path = sockaddr[2:]
        name = b"@" + path[1:].rstrip(b"\0") if path.startswith(b"\0") else path.partition(b"\0")[0]
        return Peer(None, os.fsdecode(name).encode(errors="replace").decode())
    if family == _AF_INET and len(sockaddr) >= 8:
        return Peer(port, ".".join(map(str, sockaddr[4:8])))
    if family == _AF_INET6 and len(sockaddr) >= 24:
        from ipaddress import IPv6Address  # not on the start-up path of every command

        address = IPv6Address(sockaddr[8:24])
        return Peer(port, str(address.ipv4_mapped or address))
    return Peer()


def in_common(peers: Iterable[Peer]) -> Peer:
    """The parts that they all agree on."""
    return Peer(*(values[0] if len(set(values)) == 1 else None for values in zip(*peers, strict=True)))
