"""Choosing what to damage."""

from collections.abc import Sequence
from random import Random
from typing import Any, TypeVar

from msgspec.structs import replace

from tracerig.errors import InputError
from tracerig.model.evidence import Action, Evidence

T = TypeVar("T")


class NothingToDamage(InputError):
    """The evidence has nothing of the sort that this kind of sabotage damages."""


def choose(random: Random, options: Sequence[T], what: str) -> T:
    if not options:
        raise NothingToDamage(f"the evidence has no {what}")
    return random.choice(options)


def spliced(items: tuple[T, ...], index: int, *instead: T) -> tuple[T, ...]:
    return (*items[:index], *instead, *items[index + 1 :])


def changed(evidence: Evidence, action: Action, **changes: Any) -> Evidence:
    place = evidence.actions.index(action)
    return replace(evidence, actions=spliced(evidence.actions, place, replace(action, **changes)))
