"""Makes one loopback-only network namespace, and makes sockets in it on request.

A script of its own because only a process with a single thread may unshare a user namespace.
It answers first with the namespaces to enter, or with an errno; then each byte with a TCP socket.
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys

_CLONE_NEWUSER = 0x10000000
_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 0x1


def main(control: socket.socket) -> None:
    try:
        kinds = _unshare()
        with socket.socket() as handle:
            fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))
        namespaces = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in kinds]
    except OSError as error:
        control.send(bytes([error.errno or 1]))
        return
    socket.send_fds(control, [b"\0"], namespaces)
    while control.recv(1):
        with socket.socket() as made:
            socket.send_fds(control, [b"\0"], [made.fileno()])


def _unshare() -> tuple[str, ...]:
    libc = ctypes.CDLL(None, use_errno=True)
    # Whoever may do without a user namespace does: in one, root would lose what eBPF tracers need.
    if libc.unshare(_CLONE_NEWNET) == 0:
        return ("net",)
    uid, gid = os.geteuid(), os.getegid()
    if libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "unshare")
    for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    return ("user", "net")


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
