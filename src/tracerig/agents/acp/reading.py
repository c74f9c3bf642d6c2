"""Reading what people save: a limit on size, the usual encodings, and JSON with no repeated names."""

import json
import os
import select
from collections import Counter
from typing import Any

LIMIT = 1024 * 1024


def read_limited(source: str | int) -> bytes:
    """A file or a descriptor, up to one byte more than LIMIT."""
    descriptor = source if isinstance(source, int) else os.open(source, os.O_RDONLY | os.O_NOCTTY)
    data = b""
    try:
        while len(data) <= LIMIT:
            try:
                more = os.read(descriptor, LIMIT + 1 - len(data))
            except BlockingIOError:
                select.select([descriptor], [], [])
                continue
            if not more:
                break
            data += more
    finally:
        if descriptor != source:
            os.close(descriptor)
    return data


def decode(raw: bytes) -> str:
    """UTF-8, or UTF-16 or UTF-32 by a byte-order mark or zero bytes. Raises ValueError."""
    encoding = json.detect_encoding(raw)
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not {encoding.removesuffix('-sig').upper()}") from None


def parse_json(text: str) -> Any:
    """Raises ValueError, also for a repeated name, which parsers settle in different ways."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the field {name[:40]!r} is given {count} times")
    return dict(pairs)
