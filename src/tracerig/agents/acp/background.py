"""Work that may block for ever, such as opening a FIFO, done where it can be left behind."""

import contextlib
import os
import re
import select
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from tracerig.agents.acp.signals import Signals

T = TypeVar("T")

_KEY_SHAPED = re.compile(r"[0-9a-f]{64}|nsec1[0-9a-z]+", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SAY_SECONDS = 2


def in_background(work: Callable[[], T]) -> Future[T]:
    """On a daemon thread. An executor's thread would hold up the exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def perform() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=perform, daemon=True).start()
    return future


def bounded(work: Callable[[], T], seconds: float, signals: Signals, too_late: Exception) -> T:
    """What `work` returns, unless a signal or the end of `seconds` comes first."""
    done, finish = os.pipe()
    future = in_background(work)
    future.add_done_callback(lambda _: os.close(finish))
    poll = select.poll()
    poll.register(done, select.POLLIN)
    poll.register(signals, select.POLLIN)
    poll.poll(seconds * 1000)
    os.close(done)
    signals.check()
    if not future.done():
        raise too_late
    return future.result()


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # the caller shares a descriptor that it made non-blocking
            select.select([], [descriptor], [])


def say(text: str) -> None:
    """Explain on standard error, without anything that could be a key. A full pipe holds nothing up."""
    safe = _CONTROL.sub("?", _KEY_SHAPED.sub("***", text))
    line = f"tracerig: {safe}\n".encode(errors="backslashreplace")
    with contextlib.suppress(OSError):
        in_background(lambda: write_all(2, line)).result(_SAY_SECONDS)
