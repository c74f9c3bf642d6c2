"""Traffic that is not a model's: `bulk.py serve FOLDER`, and `bulk.py WORK FOLDER PORT COUNT` as its client.

FOLDER has `rows`, the bytes to send, and `cert.pem`. Both sides do as little as they can, so that a tracer's
cost is not hidden behind theirs.
"""

import contextlib
import itertools
import mmap
import os
import socket
import sys
from collections.abc import Iterator

_PIECE = 1 << 16


def pieces(folder: str, size: int) -> Iterator[memoryview]:
    """The file is longer than a trace remembers, so going round it again is not cheaper."""
    with open(f"{folder}/rows", "rb") as file:
        rows = memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
    starts = itertools.cycle(range(0, len(rows) - _PIECE, _PIECE))
    return (rows[start : start + _PIECE] for start in itertools.islice(starts, size // _PIECE))


def drain(connection: socket.socket) -> None:
    into = bytearray(_PIECE)
    while connection.recv_into(into):
        pass


def serve(folder: str) -> None:
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{folder}/cert.pem")
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    while True:
        connection = listener.accept()[0]
        with contextlib.suppress(OSError):
            if connection.recv(1, socket.MSG_PEEK) == b"\x16":
                connection = context.wrap_socket(connection, server_side=True)
            answer(connection, folder)
        connection.close()


def answer(connection: socket.socket, folder: str) -> None:
    first = connection.recv(_PIECE)
    if first.startswith(b"GET /"):
        connection.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
        for piece in pieces(folder, int(first[5:].split()[0])):
            connection.sendall(piece)
    elif first.startswith(b"*"):
        while first:
            connection.sendall(b"+OK\r\n")
            first = connection.recv(_PIECE)
    else:
        drain(connection)


def main(work: str, folder: str, port: str, count: str) -> None:
    connection = socket.create_connection(("127.0.0.1", int(port)))
    if work == "https":
        import ssl

        context = ssl.create_default_context(cafile=f"{folder}/ca.pem")
        connection = context.wrap_socket(connection, server_hostname="127.0.0.1")
    if work in ("http", "https"):
        connection.sendall(b"GET /%s HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n" % count.encode())
    elif work == "rows":
        os.write(1, b"\n")  # for one who waits until it is under way
        for piece in pieces(folder, int(count)):
            connection.sendall(piece)
        connection.shutdown(socket.SHUT_WR)
    else:
        for number in range(int(count)):
            connection.sendall(b"*2\r\n$3\r\nGET\r\n$8\r\n%08d\r\n" % number)
            connection.recv(_PIECE)
        connection.shutdown(socket.SHUT_WR)
    drain(connection)


if __name__ == "__main__":
    serve(sys.argv[2]) if sys.argv[1] == "serve" else main(*sys.argv[1:])
