"""A recording: a run's requests and the replies that they got, as plain data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tracerig.errors import InputError
from tracerig.formats import read_json

_MEND = "Write it again with: tracerig export --format recording -o FILE TRACE"


class _Table(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Sent(_Table, frozen=True, kw_only=True):
    """A reply as it came, with framing and content encoding removed."""

    # None if the connection ended first.
    status: int | None
    headers: dict[str, str] = {}
    # The body is the first if it is UTF-8, and otherwise the second.
    text: str = ""
    data: bytes = b""
    # The size of each read or WebSocket message, and how many milliseconds after the request it came.
    sizes: tuple[int, ...] = ()
    times: tuple[int, ...] = ()
    # If it broke off: when, in the same measure.
    cut: int | None = None

    @property
    def body(self) -> bytes:
        return self.data or self.text.encode()

    def pieces(self) -> Iterator[tuple[float, bytes]]:
        """Each with its time in seconds. An edited body has lost its sizes, and is one piece."""
        body, at = self.body, 0
        if sum(self.sizes) != len(body) or len(self.sizes) != len(self.times):
            yield 0, body
            return
        for size, time in zip(self.sizes, self.times, strict=True):
            yield time / 1000, body[at : (at := at + size)]


class Exchange(_Table, frozen=True, kw_only=True):
    method: str
    authority: str
    path: str
    request_sha256: str
    reply: Sent


class Call(Exchange, frozen=True, kw_only=True):
    # From 1, as `summary` and the page count. A WebSocket's prewarm has 0.
    number: int
    api: str
    streams: bool = False
    websocket: bool = False
    # The client gave it up unanswered, or it was a prewarm, so a replay may leave it out.
    optional: bool = False
    # Each member of its JSON body as a position in `values`, or a list of such for a list.
    request: dict[str, int | list[int]]


class Tape(Struct, frozen=True, kw_only=True):
    version: Literal[1]
    name: str = ""
    # The run's working folder, HOME and TMPDIR, where they are known.
    folders: tuple[str, ...] = ()
    # The names of the variables that held API keys.
    key_names: tuple[str, ...] = ()
    # What cannot be replayed as it was.
    warnings: tuple[str, ...] = ()
    calls: tuple[Call, ...]
    # HTTP that is no call, such as a list of models.
    others: tuple[Exchange, ...] = ()
    # Every request repeats the conversation so far, so each message is kept once.
    values: tuple[Any, ...]

    def request(self, call: Call) -> dict[str, Any]:
        return {
            key: [self.values[each] for each in at] if isinstance(at, list) else self.values[at]
            for key, at in call.request.items()
        }


def read_tape(file: Path) -> Tape:
    tape = read_json(file, Tape, _MEND)
    places = (at if isinstance(at, list) else [at] for call in tape.calls for at in call.request.values())
    if not all(0 <= each < len(tape.values) for listed in places for each in listed):
        raise InputError(f"a request in {file} names a value that is not there.", _MEND)
    for each in (*tape.calls, *tape.others):
        status = each.reply.status
        if each.reply.body if status is None else not 100 <= status <= 999:
            raise InputError(f"a reply to {each.path} in {file} has no valid HTTP status.", _MEND)
    return tape


def written(tape: Tape) -> Iterator[bytes]:
    """A call or a value to a line, so that a change to a committed file can be read."""
    members = msgspec.structs.asdict(tape)
    for position, (name, value) in enumerate(members.items()):
        yield b'%s\n "%s": ' % (b"," if position else b"{", name.encode())
        if isinstance(value, tuple) and value:
            yield b"[\n  %s\n ]" % b",\n  ".join(map(msgspec.json.encode, value))
        else:
            yield msgspec.json.encode(value)
    yield b"\n}\n"
