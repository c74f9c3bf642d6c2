"""Verdicts, as results.json holds them."""

from typing import Literal, get_args

from msgspec import Struct

Level = Literal["bytes", "http", "llm", "graph", "otel", "process", "secrets", "isolation"]
LEVELS: tuple[Level, ...] = get_args(Level)
Verdict = Literal["pass", "fail", "unsupported", "skipped", "error"]


class Difference(Struct, frozen=True, kw_only=True):
    """Ledger and evidence side by side, as short printable excerpts that hold no key."""

    where: str
    expected: str
    seen: str
    # The first differing byte of the whole value, and where it falls in the two excerpts.
    offset: int | None = None
    column: int | None = None


class Check(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: Level
    verdict: Verdict
    detail: str
    difference: Difference | None = None
