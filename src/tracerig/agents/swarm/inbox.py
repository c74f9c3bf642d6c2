"""The child's unix socket: where it is, what its lines look like, and delivering one."""

import array
import fcntl
import json
import os
import select
import socket
import termios
import time
from pathlib import Path

from tracerig.agents.swarm import stored
from tracerig.errors import InputError, TracerigError

CANCEL = b"cancel\n"
SHUTDOWN = b"shutdown\n"
# sun_path holds 108 bytes, the last a NUL.
_LONGEST_PATH = 107
_STALL_SECONDS = 30.0
_READ_SECONDS = 2.0


class NotReady(TracerigError):
    """The agent is running, but nothing listens on its inbox yet. Nothing was sent."""


def user_line(text: str) -> bytes:
    if not text.strip():
        raise InputError("the message is empty.", "Say what the agent is to do.")
    # Some line readers also split at U+0085 or U+2028, or trim what they read.
    if text.isprintable() and text == text.strip():
        return f"user {text}\n".encode()
    return f"user-json {json.dumps(text)}\n".encode()


def user_text(line: bytes) -> str | None:
    """The inverse of `user_line`. None for any other line."""
    word, _, rest = line.removesuffix(b"\n").decode(errors="replace").partition(" ")
    try:
        text = json.loads(rest) if word == "user-json" else rest if word == "user" else None
    except ValueError:
        return None
    return text if isinstance(text, str) else None


def bindable(path: Path) -> str:
    """A name for `path` that the child can bind, good for as long as this process lives."""
    if len(os.fsencode(path)) <= _LONGEST_PATH:
        return str(path)
    return f"/proc/{os.readlink('/proc/self')}/fd/{os.open(path.parent, os.O_PATH)}/{path.name}"


def deliver(path: Path, line: bytes) -> None:
    """Raises NotReady. The caller holds the send lock: a child may drop a connection when the next comes."""
    with _dial(path) as connection:
        connection.settimeout(_STALL_SECONDS)
        try:
            left = memoryview(line)
            while left:
                left = left[connection.send(left, socket.MSG_NOSIGNAL) :]
            connection.shutdown(socket.SHUT_WR)
            _await_reading(connection)
        except OSError as error:
            raise TracerigError(
                f"agent '{path.parent.name}' did not read the whole message: {error.strerror or error}.",
                f"See `tracerig swarm log {path.parent.name}`.",
            ) from error


def offer(path: Path, line: bytes) -> bool:
    """Send a short line if that takes no waiting."""
    try:
        with _dial(path) as connection:
            connection.send(line, socket.MSG_NOSIGNAL)
    except (NotReady, OSError):
        return False
    return True


def _dial(path: Path) -> socket.socket:
    with stored.opened(path.parent, os.O_PATH) as folder:
        connection = socket.socket(socket.AF_UNIX)
        connection.setblocking(False)
        try:
            connection.connect(f"/proc/self/fd/{folder}/{path.name}")
        except OSError as error:
            connection.close()
            if not isinstance(error, FileNotFoundError | ConnectionRefusedError | BlockingIOError):
                raise
            raise NotReady(
                f"agent '{path.parent.name}' is not ready: its inbox takes no connection yet.",
                "Nothing was sent. Try again.",
            ) from error
    return connection


def _await_reading(connection: socket.socket) -> None:
    """A child that is too busy to read soon finds the line later: the kernel keeps it."""
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    deadline, unread = time.monotonic() + _READ_SECONDS, array.array("i", [1])
    while unread[0] and time.monotonic() < deadline:
        if poll.poll(50):
            connection.recv(1)  # raises if the child closed its end with the line unread
            return
        fcntl.ioctl(connection, termios.TIOCOUTQ, unread)
