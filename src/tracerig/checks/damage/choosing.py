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


def without(evidence: Evidence, *actions: Action) -> Evidence:
    gone = {action.id for action in actions}
    return replace(
        evidence,
        actions=tuple(each for each in evidence.actions if each.id not in gone),
        links=tuple(link for link in evidence.links if gone.isdisjoint((link.parent, link.child))),
        roots=tuple(root for root in evidence.roots if root not in gone),
    )


def beside(evidence: Evidence, action: Action, **changes: Any) -> Evidence:
    """A copy of the action, in the same place of the tree."""
    copy = replace(action, id=f"{action.id}-again", **changes)
    links = [replace(link, child=copy.id) for link in evidence.links if link.child == action.id]
    return replace(
        evidence,
        actions=(*evidence.actions, copy),
        links=(*evidence.links, *links),
        roots=evidence.roots if links else (*evidence.roots, copy.id),
    )
