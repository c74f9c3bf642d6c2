"""Choosing what to damage."""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

from tracerig.errors import InputError

T = TypeVar("T")


class NothingToDamage(InputError):
    """The evidence has nothing of the sort that this kind of sabotage damages."""


def choose(random: Random, options: Sequence[T], what: str) -> T:
    if not options:
        raise NothingToDamage(f"the evidence has no {what}")
    return random.choice(options)


def spliced(items: tuple[T, ...], index: int, *instead: T) -> tuple[T, ...]:
    return (*items[:index], *instead, *items[index + 1 :])
