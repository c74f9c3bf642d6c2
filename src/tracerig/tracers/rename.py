"""`evidence.rename`: giving a tracer's own attributes the names that a known convention has for them."""

from collections.abc import Iterator, Mapping
from typing import Any

_HOLDERS = ("resourceSpans", "scopeSpans", "spans", "events", "resourceLogs", "scopeLogs", "logRecords")


def rename(export: object, names: Mapping[str, str]) -> None:
    """In place. No attribute is overwritten."""
    for pairs in _attribute_lists(export):
        taken = {pair["key"] for pair in pairs}
        for pair in pairs:
            if (new := _new_name(pair["key"], names)) not in taken:
                taken.add(new)
                pair["key"] = new


def _new_name(key: str, names: Mapping[str, str]) -> str:
    """A `*` at the end of both names stands for the rest. The first that fits applies."""
    for old, new in names.items():
        if key == old or (old.endswith("*") and key.startswith(old[:-1])):
            return new.removesuffix("*") + key[len(old.removesuffix("*")) :]
    return key


def _attribute_lists(holder: object) -> Iterator[list[dict[str, Any]]]:
    """What is not valid OTLP is passed over, for the checks to find."""
    if not isinstance(holder, dict):
        return
    lists = {key: value for key, value in holder.items() if isinstance(value, list)}
    pairs = (pair for pair in lists.get("attributes", ()) if isinstance(pair, dict))
    yield [pair for pair in pairs if isinstance(pair.get("key"), str)]
    for key in _HOLDERS:
        for inner in lists.get(key, ()):
            yield from _attribute_lists(inner)
