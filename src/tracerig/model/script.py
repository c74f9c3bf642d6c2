"""What the provider is to say and which faults it is to inject: a case's `provider` table."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from tracerig.errors import InputError
from tracerig.model.settings import convert, read_text

Count = Annotated[int, Meta(ge=1)]
Encoding = Literal["gzip", "deflate", "br", "zstd"]
_HEADER = re.compile(r"[\w.-]+: ([!-~]+( +[!-~]+)*)?", re.ASCII)
_FRAMING_HEADERS = {"connection", "content-encoding", "content-length", "transfer-encoding"}


class Tool(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Called when a request offers tools and does not yet hold this one's result."""

    name: str
    # Text stands for the input of a Responses custom tool.
    arguments: dict[str, Any] | str


class Step(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """One reply of a script: words, tool calls or both. With neither, it is the script's usual reply."""

    text: str | None = None
    tools: tuple[Tool, ...] = ()
    commands: tuple[str, ...] = ()


class Fault(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # status: refuse. cut: drop the connection mid-stream. error-event: end the stream with an error.
    # stall: go silent mid-stream until the client leaves.
    kind: Literal["status", "cut", "error-event", "stall"]
    # Which of each client's calls, from 1. None means every one.
    call: Count | None = None
    status: Annotated[int, Meta(ge=400, le=599)] = 500
    # The error's text. By default, the name of the status.
    message: str | None = None
    headers: dict[str, str] = {}
    after_deltas: Annotated[int, Meta(ge=0)] = 2

    def __post_init__(self) -> None:
        for name, value in self.headers.items():
            if name.lower() in _FRAMING_HEADERS or not _HEADER.fullmatch(f"{name}: {value}"):
                raise ValueError(f"the header {name!r} is malformed, or is one that the provider sets")


class Script(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    # Reply text, reasoning, ids and usage are drawn from the seed and the request, so that two
    # different requests get two different replies and the same request gets the same one.
    seed: int = 0
    # A fixed reply instead of a drawn one.
    text: str | None = None
    # Reply with the last match of this pattern in the request's messages, or say that there is none.
    echo: str | None = None
    deltas: Count = 8
    reasoning_deltas: Annotated[int, Meta(ge=0)] = 0
    # Count reasoning tokens even with no events of reasoning.
    hidden_reasoning: bool = False
    # Grow a drawn reply to at least this many bytes.
    reply_bytes: Annotated[int, Meta(ge=0)] = 0
    tools: tuple[Tool, ...] = ()
    # Run after `tools`, each through the shell tool that the request offers.
    commands: tuple[str, ...] = ()
    # In place of `tools` and `commands`: a conversation that holds N replies gets the one after the Nth.
    turns: tuple[Step, ...] = ()
    # Heed a request, refuse it and end its stream as the real services do.
    faithful: bool = False
    # Count a part of each input as cached.
    prompt_cache: bool = True
    send_done: bool = False
    # What ALPN offers.
    http: Literal["auto", "1.1", "2"] = "auto"
    # Accept a WebSocket upgrade, or else answer 426.
    websocket: bool = True
    # Compress replies to clients that accept it.
    encoding: Encoding | None = None
    delay_seconds: Annotated[float, Meta(ge=0)] = 0
    # Begin each SSE event with the comment `: sent NANOSECONDS`, by the monotonic clock.
    timestamps: bool = False
    # Write at most this many bytes at a time, each write a TLS record of its own.
    write_bytes: Count | None = None
    # Hold replies until this many clients (keys) have a call in flight; later calls pass at once.
    gather_clients: Count = 1
    # The same, for this many calls of one client.
    gather_calls: Count = 1
    faults: tuple[Fault, ...] = ()
    # Answer GET /v1/files/ID/content with this many bytes.
    download_bytes: Annotated[int, Meta(ge=0, le=1 << 28)] = 0
    # Listen on a second port too.
    second_server: bool = False
    # A file from `export --format recording`, whose replies each client gets in their order.
    recording: str | None = None

    def __post_init__(self) -> None:
        if self.text is not None and self.echo is not None:
            raise ValueError("`text` and `echo` are both set, and a reply can be only one of them")
        if self.recording and (
            self.text or self.echo or self.tools or self.commands or self.turns or self.faults
        ):
            raise ValueError("`recording` is set, so the replies and the faults are those that it has")
        if self.turns and (self.tools or self.commands):
            raise ValueError("`turns` is set, so `tools` and `commands` belong inside one of its tables")
        try:
            re.compile(self.echo or "")
        except re.error as error:
            raise ValueError(f"`echo` is not a regular expression: {error}") from error


def read_script(path: Path) -> Script:
    raw = read_text(path).encode()
    try:
        table = msgspec.json.decode(raw, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        cause = re.sub(
            r"byte (\d+)", lambda at: f"line {len(raw[: int(at[1]) + 1].splitlines())}", str(error)
        )
        raise InputError(f"{path} is not a JSON object: {cause}.", "Mend the script.") from error
    return convert(table, Script, path)
