"""A child's output, kept in memory where no other process can open it."""

import os
import threading

# The writer is gone by then. Only a process that took its descriptor could keep the end from coming.
_DRAIN_SECONDS = 60


class Spool:
    """Reads a pipe or a socket to its end, so that the writer never blocks. It closes the descriptor."""

    def __init__(self, descriptor: int) -> None:
        self._pieces: list[bytes] = []
        self._spoke = threading.Event()
        self._reader = threading.Thread(target=self._read, args=[descriptor], daemon=True)
        self._reader.start()

    def wait_for_line(self, timeout: float) -> bool:
        """Whether a whole line, or the end, came within `timeout` seconds."""
        return self._spoke.wait(timeout)

    def so_far(self) -> bytes:
        return b"".join(self._pieces[:])

    def whole(self) -> bytes:
        """For when the writer has ended."""
        self._reader.join(_DRAIN_SECONDS)
        return self.so_far()

    def _read(self, descriptor: int) -> None:
        try:
            while piece := os.read(descriptor, 1 << 20):
                self._pieces.append(piece)
                if b"\n" in piece:
                    self._spoke.set()
        except ConnectionResetError:
            pass  # the writer died with input unread
        finally:
            os.close(descriptor)
            self._spoke.set()
