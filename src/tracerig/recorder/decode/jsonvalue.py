"""JSON from a peer: parsed within limits, and read without trusting its shape."""

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import msgspec

from tracerig.recorder.decode import limits
from tracerig.recorder.decode.limits import Unreadable

Object = dict[str, Any]

# Valid JSON of up to this length is always within the limits.
SHORT = 2 * limits.JSON_DEPTH

_decode = msgspec.json.Decoder().decode
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_BETWEEN_ELEMENTS = re.compile(r"[\s,]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LARGEST_COUNT = 2**53


class NotJson(Unreadable):
    pass


def parse(data: bytes | bytearray) -> Any:
    """Raises Unreadable past a limit, and otherwise NotJson."""
    if len(data) > SHORT:
        _check_limits(data)
    try:
        return _decode(data)
    except ValueError:
        pass
    # JavaScript clients that shorten a string can leave half a surrogate pair, which msgspec refuses.
    try:
        return _storable(json.loads(data.decode("utf-8-sig", "replace")))
    except ValueError as error:
        raise NotJson(f"the JSON is not valid: {error}") from error


def parse_without(data: bytes | bytearray, unread: tuple[str, ...]) -> Any:
    """An object in which those members are left None."""
    try:
        members = _members(data)
    except (ValueError, RecursionError):
        return parse(data)
    return {name: None if name in unread else parse(bytes(raw)) for name, raw in members.items()}


def leading_elements(data: bytes | bytearray) -> Iterator[Any]:
    """The whole elements of an array that was cut short."""
    _check_limits(data)
    source = data.decode("utf-8", "replace")
    decoder = json.JSONDecoder()
    position = source.find("[") + 1
    while gap := _BETWEEN_ELEMENTS.match(source, position):
        try:
            value, position = decoder.raw_decode(source, gap.end())
        except ValueError:
            return
        yield _storable(value)


def _storable(value: Any) -> Any:
    return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))


def _check_limits(data: bytes | bytearray) -> None:
    """Measure the structure before anything is built from it."""
    if len(data) <= limits.JSON_VALUES and data.count(b"[") + data.count(b"{") <= limits.JSON_DEPTH:
        return
    too_many = Unreadable(f"the JSON has more values than the limit of {limits.JSON_VALUES:,}")
    marks = bytes(data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE))
    if marks.count(b'"') > 4 * limits.JSON_VALUES:  # a key and a string for each
        raise too_many
    structure = bytearray()
    for outside_strings in marks.replace(b'""', b"").split(b'"')[::2]:
        structure += outside_strings
    if len(structure) - structure.count(b"]") - structure.count(b"}") > limits.JSON_VALUES:
        raise too_many
    steps = memoryview(structure.translate(_DEPTH_STEPS, b",")[: 2 * limits.JSON_VALUES]).cast("b")
    if max(accumulate(steps), default=0) > limits.JSON_DEPTH:
        raise Unreadable(f"the JSON is nested deeper than the limit of {limits.JSON_DEPTH}")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_object(value: Any) -> Object:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[Object]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_repeated(value: Any) -> list[Object]:
    """For an API that has a single object where a list may be."""
    return [value] if isinstance(value, dict) else as_objects(value)


def as_count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < _LARGEST_COUNT else None


def as_json(value: Any) -> str:
    """Text as it is, and any other value as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return msgspec.json.encode(value).decode()
