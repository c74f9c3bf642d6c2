"""What the tests' Python programs share. The server's port, or its socket's path, is their first argument."""

import functools
import os
import socket
import sys
import threading

__all__ = [
    "ask",
    "connect",
    "drain",
    "in_threads",
    "os",
    "secure",
    "socket",
    "sys",
    "threading",
    "tls_context",
]


def connect():
    if sys.argv[1].isdigit():
        return socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(sys.argv[1])
    return connection


@functools.cache
def tls_context():
    import ssl  # late on purpose: libssl is loaded when threads may exist

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def secure(connection=None):
    return tls_context().wrap_socket(connection or connect())


def drain(read):
    reply = b""
    while not reply.endswith(b"end\n"):
        part = read(65536)
        assert part, reply
        reply += part
    return reply


def ask(connection, line="GET one 3"):
    connection.sendall(f"{line}\n".encode())
    return drain(connection.recv)


def in_threads(count, work):
    threads = [threading.Thread(target=work, args=(number,)) for number in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
