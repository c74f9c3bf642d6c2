"""Bounds on the memory and time that one connection can take. docs/internals/decoding.md lists them."""

KIB = 1024
MIB = 1024 * KIB

# A call's request or response, or one WebSocket message, after decompression.
BODY = 128 * MIB
# What any one body may inflate to. A body that is not compressed is hashed whatever its size.
DECOMPRESSED = 256 * MIB
# One line, or the data of one event, in an event stream.
LINE = 32 * MIB
JSON_DEPTH = 200
# A parsed value takes some thirty times the room of `{},`, so size alone is no bound.
JSON_VALUES = 2_000_000
# The blocks, items and tool calls of one streamed reply.
REPLY_PARTS = 100_000
# An HTTP/1 head, or an HTTP/2 header block.
HEAD = 256 * KIB
# Bytes that wait for the other direction: a response that was captured ahead of its request.
HELD = 4 * MIB
# Requests that await their responses.
OPEN_EXCHANGES = 4096
TOO_MANY_OPEN = f"more requests are open than the limit of {OPEN_EXCHANGES:,}"


class Unreadable(Exception):
    """The peer's bytes are broken or pass a limit. Never leaves this package."""


def too_large(what: str, limit: int) -> str:
    size = f"{limit // MIB} MiB" if limit >= MIB else f"{limit // KIB} KiB"
    return f"{what} is larger than the limit of {size}"
