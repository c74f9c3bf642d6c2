"""Turning the signals that ask a command to end into one KeyboardInterrupt."""

import contextlib
import signal
from collections.abc import Iterator

# Ctrl-C, a cancelled CI job, and a closed terminal.
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def interrupted_once() -> Iterator[None]:
    """For the main thread. Later signals are dropped, or they would cut the cleaning up short."""
    seen = False

    def interrupt(*_: object) -> None:
        nonlocal seen
        if not seen:
            seen = True
            raise KeyboardInterrupt

    with contextlib.ExitStack() as handlers:
        for number in _SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                handlers.callback(signal.signal, number, signal.signal(number, interrupt))
        yield
