"""Pairing claims with truths, one to one, when some of either look alike."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cache
from typing import Generic, NamedTuple, TypeVar

Claim = TypeVar("Claim", bound=Hashable)
_NEAR = 8


class Pairing(NamedTuple):
    """Everything is an index, into the claims or into the truths."""

    truth_of: dict[int, int]
    # Truths that needed a claim and got none, and claims that got no truth.
    missing: list[int]
    extra: list[int]


def pair(claims: Sequence[Claim], fits: Callable[[Claim], Iterable[int]], needed: Collection[int]) -> Pairing:
    """Leave as few needed truths, and then as few claims, unpaired as can be.

    `fits` gives the truths that a claim could stand for. Equal claims share that work.
    """
    options = cache(lambda claim: sorted(fits(claim)))
    required = set(needed)
    holder: dict[int, int] = {}
    # A truth that is held stays held, so the needed ones go first.
    waiting: Iterable[int] = range(len(claims))
    for allowed in cache(lambda claim: [each for each in options(claim) if each in required]), options:
        search = _Search(claims, allowed, holder)
        waiting = [index for index in waiting if not search.place(index)]
    truth_of = {claim: truth for truth, claim in holder.items()}
    return Pairing(truth_of, sorted(required - holder.keys()), list(waiting))


def pair_in_turn(
    alike: Sequence[frozenset[int]],
    starts: Sequence[int | None],
    holds: Callable[[int, int], bool],
    needed: Collection[int],
) -> tuple[Pairing, list[frozenset[int]]]:
    """`alike` has each claim's truths by content, and `holds(claim, truth)` says whether its times fit too.

    Equal calls mostly come in the order of their starts, so each is first tried only on those near its turn.
    Also returns the truths that fit each claim: all of them, if anything is left unpaired.
    """
    in_order = cache(sorted)
    turns: Counter[frozenset[int]] = Counter()
    near: dict[int, Sequence[int]] = {}
    for at in sorted(range(len(alike)), key=lambda at: starts[at] or 0):
        turn = turns[alike[at]]
        near[at] = in_order(alike[at])[max(turn - _NEAR, 0) : turn + _NEAR]
        turns[alike[at]] += 1
    for tried in near, alike:
        fits = [frozenset(each for each in tried[at] if holds(at, each)) for at in range(len(alike))]
        pairing = pair(fits, lambda each: each, needed)
        if not (pairing.missing or pairing.extra):
            break
    return pairing, fits


class _Search(Generic[Claim]):
    """Augmenting paths, walked over kinds of claim so that a thousand equal ones cost as one."""

    def __init__(
        self, claims: Sequence[Claim], options: Callable[[Claim], list[int]], holder: dict[int, int]
    ):
        self._claims = claims
        self._options = options
        self._holder = holder
        self._untried: dict[Claim, Iterator[int]] = {}
        self._hopeless: set[Claim] = set()

    def place(self, index: int) -> bool:
        # For each kind reached: the claim that would move, the truth it frees, and the kind that wants it.
        first = self._claims[index]
        reached: dict[Claim, tuple[int, tuple[int, Claim] | None]] = {first: (index, None)}
        queue = deque([] if first in self._hopeless else [first])
        while queue:
            kind = queue.popleft()
            if (free := self._free(kind)) is not None:
                step: tuple[int, Claim] | None = (free, kind)
                while step:
                    truth, kind = step
                    self._holder[truth], step = reached[kind]
                return True
            for truth in self._options(kind):
                rival = self._claims[self._holder[truth]]
                if rival not in reached and rival not in self._hopeless:
                    reached[rival] = (self._holder[truth], (truth, kind))
                    queue.append(rival)
        self._hopeless.update(reached)
        return False

    def _free(self, kind: Claim) -> int | None:
        if kind not in self._untried:
            self._untried[kind] = iter(self._options(kind))
        return next((truth for truth in self._untried[kind] if truth not in self._holder), None)
