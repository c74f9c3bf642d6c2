"""`${name}` placeholders. `$${name}` is a literal, and a lone `$` is left for the shell."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar, cast

from tracerig.errors import InputError, suggest

T = TypeVar("T")
_PLACEHOLDER = re.compile(r"\$(\$?)\{([\w.-]+)\}")


def names(value: Any) -> set[str]:
    """The placeholders in a string, or anywhere in nested lists and tables."""
    if isinstance(value, str):
        return {name for escaped, name in _PLACEHOLDER.findall(value) if not escaped}
    if isinstance(value, Mapping):
        return names(list(value.items()))
    if isinstance(value, list | tuple):
        return set().union(*map(names, value))
    return set()


def expand(value: T, known: Mapping[str, str]) -> T:
    """A copy of a string, or of nested lists and tables, with its placeholders filled in."""

    def fill(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        if name not in known:
            raise InputError(f"unknown placeholder ${{{name}}}.", suggest(name, known))
        return known[name]

    if isinstance(value, str):
        return cast(T, _PLACEHOLDER.sub(fill, value))
    if isinstance(value, Mapping):
        return cast(T, {expand(key, known): expand(item, known) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return cast(T, type(value)(expand(item, known) for item in value))
    return value
