"""JSON that is written as it is made."""

from collections.abc import Iterable, Iterator

import msgspec


def json_array(items: Iterable[object]) -> Iterator[bytes]:
    yield b"["
    for number, item in enumerate(items):
        if number:
            yield b","
        yield msgspec.json.encode(item)
    yield b"]"
