"""An agent's event log: one JSON line for each event, appended by its watcher and never rewritten."""

import json
import mmap
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from tracerig.agents.swarm import stored
from tracerig.agents.swarm.keys import Keys

# agent: a JSON line of the child. stdout, stderr: any other line of it. swarm: the supervisor's own
# word, which no child can forge.
Source = Literal["agent", "stdout", "stderr", "swarm"]


class Event(Struct, frozen=True):
    # When it was logged: ISO 8601, in UTC.
    time: str
    source: Source
    type: str
    # The child's object without its `type`. For a plain line, `text`.
    data: dict[str, Any]

    @property
    def text(self) -> str:
        """Its text blocks, or its line, or its error's message."""
        if isinstance(content := self.data.get("content"), list):
            blocks = [block for block in content if isinstance(block, dict) and block.get("type") == "text"]
            return "\n".join(block["text"] for block in blocks if isinstance(block.get("text"), str))
        said = (self.data.get(key) for key in ("content", "text", "message", "error"))
        return next((each for each in said if isinstance(each, str)), "")


class Writer:
    """What a call appends is on the disk when it returns."""

    def __init__(self, path: Path, keys: Keys) -> None:
        self._keys = keys
        self._fd = stored.private(path, os.O_RDWR | os.O_APPEND | os.O_CREAT)
        size = os.fstat(self._fd).st_size
        # A torn line is ended and kept, so that it cannot swallow the next one.
        self._torn = size > 0 and os.pread(self._fd, 1, size - 1) != b"\n"

    def note(self, kind: str, **data: Any) -> None:
        self._append(self._encode("swarm", kind, data))

    def lines(self, stream: Literal["stdout", "stderr"], lines: Iterable[bytes]) -> None:
        self._append(b"".join(self._from_line(stream, line.decode(errors="replace")) for line in lines))

    def _from_line(self, stream: Source, line: str) -> bytes:
        if stream == "stdout":
            try:
                data = json.loads(line)
                if isinstance(data, dict) and isinstance(kind := data.pop("type", None), str) and kind:
                    return self._encode("agent", kind, data)
            except (ValueError, RecursionError):
                pass
        return self._encode(stream, stream, {"text": line})

    def _encode(self, source: Source, kind: str, data: dict[str, Any]) -> bytes:
        return stored.encode(Event(stored.now(), source, self._keys.mask(kind), self._keys.mask_json(data)))

    def _append(self, data: bytes) -> None:
        if not data:
            return
        left = memoryview(b"\n" + data if self._torn else data)
        self._torn = True
        while left:
            left = left[os.write(self._fd, left) :]
        self._torn = False
        os.fdatasync(self._fd)


class Reader:
    """Each iteration goes on where the last one ended. A line that has no end yet is left for the next."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        self._path, self._offset = path, offset

    def __iter__(self) -> Iterator[Event]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                yield _decode(line, self._path)


def backwards(path: Path, offset: int | None = None) -> Iterator[Event]:
    """From `offset` or the end, at a cost that does not depend on how many are left unread."""
    return (_decode(line, path) for _, line in _lines_backwards(path, offset))


def refuse_newer(path: Path) -> None:
    """Raises if a newer release wrote the last whole event."""
    next((event for event in backwards(path) if event.type != "torn"), None)


def offset_of_last(path: Path, count: int | None) -> int:
    """Where the last `count` events begin, or all of them. With 0, where the next will."""
    if count is None:
        return 0
    return next((end for index, (end, _) in enumerate(_lines_backwards(path)) if index == count), 0)


def _lines_backwards(path: Path, offset: int | None = None) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        if not os.fstat(file.fileno()).st_size:
            return
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            end = data.rfind(b"\n", 0, len(data) if offset is None else offset) + 1
            while end:
                start = data.rfind(b"\n", 0, end - 1) + 1
                yield end, data[start:end]
                end = start


def _decode(line: bytes, path: Path) -> Event:
    try:
        return stored.decode(line, Event, path)
    except ValueError:
        return Event("", "swarm", "torn", {"bytes": len(line) - 1})
