"""JSON from a peer: parsed within limits, and read without trusting its shape."""

import json
import re
from collections.abc import Iterator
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
_BETWEEN_ELEMENTS = re.compile(r"[\s,]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_LARGEST_COUNT = 2**53
_TOO_DEEP = f"the JSON is nested deeper than the limit of {limits.JSON_DEPTH}"


class NotJson(Unreadable):
    pass


def parse(data: bytes | bytearray) -> Any:
    """Raises Unreadable past a limit, and otherwise NotJson."""
    if len(data) <= SHORT:
        return _loaded(data)
    _check_size(data)
    try:
        return _shallow(_loaded(data))
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None


def _loaded(data: bytes | bytearray) -> Any:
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
    _check_size(data)
    source = data.decode("utf-8", "replace")
    decoder = json.JSONDecoder()
    position = source.find("[") + 1
    while gap := _BETWEEN_ELEMENTS.match(source, position):
        try:
            value, position = decoder.raw_decode(source, gap.end())
        except ValueError:
            return
        except RecursionError:
            raise Unreadable(_TOO_DEEP) from None
        yield _storable(_shallow([value])[0])


def _storable(value: Any) -> Any:
    return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))


def _shallow(value: Any) -> Any:
    """A conversation is mostly long strings, so walking it is much quicker than scanning its bytes."""
    level: list[Any] = [[value]]
    for _ in range(limits.JSON_DEPTH + 1):
        inner = (each.values() if type(each) is dict else each for each in level)
        if not (level := [each for values in inner for each in values if type(each) in (dict, list)]):
            return value
    raise Unreadable(_TOO_DEEP)


def _check_size(data: bytes | bytearray) -> None:
    """Count the values before anything is built from them."""
    if len(data) <= limits.JSON_VALUES or sum(map(data.count, b",[{")) <= limits.JSON_VALUES:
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
