"""Reading the TOML files that people write, with errors that name the file, the key and the fix."""

import codecs
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from tracerig.errors import InputError, suggest

T = TypeVar("T")


def read_text(path: Path) -> str:
    """A text file as editors save it: UTF-8 or, by its byte-order mark, UTF-16; any line ends."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.", "Check the path.") from error
    except ValueError as error:
        raise InputError(f"cannot read {str(path)!a}: {error}.", "Check the path.") from error
    encoding = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        return re.sub(r"\r\n?", "\n", raw.decode(encoding))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8.", "Save the file as UTF-8.") from error


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except ValueError as error:  # a TOMLDecodeError, or a number with too many digits
        raise InputError(f"{path} is not valid TOML: {error}.", _mend(text, str(error))) from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply.", "Look for a run of `[` or `{`.") from error


def _mend(text: str, complaint: str) -> str:
    """Name the character at fault if it is one that pasting brings in, such as a no-break space."""
    if place := re.search(r"line (\d+), column (\d+)", complaint):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not found.isascii():
            return f"Replace the U+{ord(found):04X} ({unicodedata.name(found, 'unnamed').lower()}) there."
    return "Mend that line."


def convert(table: Mapping[str, Any], kind: type[T], origin: object) -> T:
    """`table` as a `kind`. `origin` says where it came from, for the error."""
    if misspelt := next(_misspellings(table, inspect.type_info(kind), ""), None):
        where, word, known = misspelt
        raise InputError(f"{origin}: {where}.", suggest(word, known))
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`$.", "`").replace("Object missing required field", "missing key")
        raise InputError(f"{origin}: {cause}.", "Mend that value.") from error


def _misspellings(value: object, kind: inspect.Type, at: str) -> Iterator[tuple[str, str, list[str]]]:
    """Unknown keys and unknown words, each with its alternatives, which msgspec does not give."""
    match kind, value:
        case inspect.StructType(), dict():
            yield from _misspelt_keys(value, kind, at)
        case inspect.DictType(), dict():
            for key, item in value.items():
                yield from _misspellings(item, kind.value_type, f"{at}.{key}")
        case inspect.CollectionType(), list():
            for index, item in enumerate(value):
                yield from _misspellings(item, kind.item_type, f"{at}[{index}]")
        case inspect.UnionType(), _:
            for member in kind.types:
                yield from _misspellings(value, member, at)
        case inspect.LiteralType(), str() if value not in kind.values:
            yield f"'{value}' is not a value of {at.lstrip('.')}", value, [str(each) for each in kind.values]


def _misspelt_keys(
    table: dict[str, Any], kind: inspect.StructType, at: str
) -> Iterator[tuple[str, str, list[str]]]:
    fields = {field.encode_name: field.type for field in kind.fields}
    if kind.tag_field is not None:
        if table.get(kind.tag_field, kind.tag) != kind.tag:
            return  # another member of a tagged union
        fields[kind.tag_field] = inspect.AnyType()
    for key, item in table.items():
        if key in fields:
            yield from _misspellings(item, fields[key], f"{at}.{key}")
        else:
            yield f"unknown key '{f'{at}.{key}'.lstrip('.')}'", key, list(fields)
