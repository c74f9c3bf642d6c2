"""The signals that cancel a run, as a descriptor that any wait can include."""

import contextlib
import os
import signal

from tracerig.agents.acp.result import Ended


class Signals:
    """From now on a signal interrupts nothing. It makes `fileno` readable, for good."""

    def __init__(self) -> None:
        self._first: int | None = None
        self._woken, self._wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        numbers = [signal.SIGINT, signal.SIGTERM]
        # Ignored, as under nohup, these two stay so.
        numbers += [
            each for each in (signal.SIGHUP, signal.SIGQUIT) if signal.getsignal(each) != signal.SIG_IGN
        ]
        for number in numbers:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)

    def fileno(self) -> int:
        return self._woken

    def check(self) -> None:
        """Raise `Ended` if a signal has come. The first one decides the exit code."""
        if self._first is None:
            with contextlib.suppress(BlockingIOError):
                (self._first,) = os.read(self._woken, 1)
                os.write(self._wake, bytes([self._first]))
        if self._first is not None:
            name = signal.Signals(self._first).name
            raise Ended("cancelled", "signal_received", f"cancelled by {name}.", signal=self._first)
