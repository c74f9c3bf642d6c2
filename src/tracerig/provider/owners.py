"""Which processes hold the client's end of a connection, as the kernel tells it."""

import contextlib
import os
import socket
import struct
import sys
from collections.abc import Iterable
from ipaddress import ip_address
from pathlib import Path

from tracerig.model.ledger import Owner

Address = tuple[str, int]

# From linux/sock_diag.h and linux/inet_diag.h.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_DIAG_REQUEST = struct.Struct("=IHHII BBBBI 2s2s16s16sIq")
_DIAG_REPLY = struct.Struct("=4xH78xI")


class Owners:
    """`net_pid` is a process in the clients' network namespace."""

    def __init__(self, net_pid: int) -> None:
        self._proc = Path(f"/proc/{net_pid}")
        self._namespace = _link(self._proc / "ns/net")
        self._local = self._namespace == _link("/proc/self/ns/net")
        # The entries of /proc at the last search.
        self._listing: set[str] = set()
        # What each process in that namespace had open when it was last looked at.
        self._sockets: dict[str, set[str]] = {}
        self._clients: set[str] = set()

    def find_socket(self, client: Address, server: Address) -> int:
        """The inode of the client's socket, or 0 if it is gone."""
        if self._local:
            # The tables in /proc grow with every connection that ended in the last minute.
            with contextlib.suppress(OSError, struct.error):
                if inode := _ask_kernel(client, server):
                    return inode
        return self._search_tables(client, server)

    def holders(self, inode: int) -> list[Owner]:
        """Looks at new processes first, then at earlier clients, and only then at all the others."""
        if not inode:
            return []
        name, before, self._listing = f"socket:[{inode}]", self._listing, set(os.listdir("/proc"))
        known = before & self._listing
        self._sockets = {pid: held for pid, held in self._sockets.items() if pid in known}
        self._clients &= known
        for suspects in (self._listing - known, self._clients, known - self._clients):
            self._look_at(suspects)
            pids = {pid for pid, held in self._sockets.items() if name in held}
            # A new process that holds it may have it from an older one, so only an older one ends the search.
            if pids & known:
                break
        self._clients |= pids
        return [
            Owner(int(pid), executable) for pid in sorted(pids) if (executable := _link(f"/proc/{pid}/exe"))
        ]

    def _look_at(self, pids: Iterable[str]) -> None:
        for pid in pids:
            if pid.isdigit() and int(pid) != os.getpid() and _link(f"/proc/{pid}/ns/net") == self._namespace:
                with contextlib.suppress(OSError):
                    self._sockets[pid] = {
                        _link(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")
                    }

    def _search_tables(self, client: Address, server: Address) -> int:
        for table in ("tcp", "tcp6"):
            wanted = f" {_as_in_table(client, table)} {_as_in_table(server, table)} "
            with contextlib.suppress(OSError):
                _, found, rest = (self._proc / "net" / table).read_text().partition(wanted)
                if found:
                    return int(rest.split(maxsplit=7)[6])
        return 0


def _ask_kernel(client: Address, server: Address) -> int:
    source, destination = ip_address(client[0]), ip_address(server[0])
    family = socket.AF_INET if source.version == 4 else socket.AF_INET6
    header = _DIAG_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0
    ends = client[1].to_bytes(2), server[1].to_bytes(2), source.packed, destination.packed
    any_state, any_interface, no_cookie = 0xFFFFFFFF, 0, -1
    query = _DIAG_REQUEST.pack(
        *header, family, socket.IPPROTO_TCP, 0, 0, any_state, *ends, any_interface, no_cookie
    )
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(query)
        kind, inode = _DIAG_REPLY.unpack_from(kernel.recv(4096))
    return int(inode) if kind == _SOCK_DIAG_BY_FAMILY else 0


def _as_in_table(address: Address, table: str) -> str:
    host, port = address
    packed = ip_address(f"::ffff:{host}" if table == "tcp6" and ":" not in host else host).packed
    words = (int.from_bytes(packed[at : at + 4], sys.byteorder) for at in range(0, len(packed), 4))
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"


def _link(path: str | Path) -> str:
    try:
        # The ledger is JSON, and a program's path need not be UTF-8.
        return os.readlink(os.fsencode(path)).decode(errors="replace")
    except OSError:
        return ""
