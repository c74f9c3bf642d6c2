"""Finding the ledger's calls that a tracer's request or response could stand for."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache, cached_property
from typing import TypeVar

import msgspec

from tracerig.checks.calls.fields import Claim, canonical_body, compare_content, compare_reply, model_of
from tracerig.checks.calls.history import History, from_messages, keys_of
from tracerig.checks.comparison import Comparison
from tracerig.checks.truth import Truth
from tracerig.model.evidence import Action, Request
from tracerig.model.ledger import Call
from tracerig.model.llm import Reply

Key = TypeVar("Key", bound=Hashable)
NONE: frozenset[int] = frozenset()


def group(keys: Iterable[Iterable[Key]]) -> dict[Key, frozenset[int]]:
    """For each key, the positions that have it."""
    places = defaultdict(list)
    for index, some in enumerate(keys):
        for key in some:
            places[key].append(index)
    return {key: frozenset(indexes) for key, indexes in places.items()}


class Calls:
    """Each answer is a set of indexes into the ledger's calls."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        self._calls = [each.call for each in truth.made]
        self._asked: dict[int, tuple[Action, frozenset[int]]] = {}
        self._both: Callable[[frozenset[int], frozenset[int]], frozenset[int]] = cache(frozenset.__and__)
        self._history = cache(lambda index: History(self._calls[index]))
        self._alike: Callable[[frozenset[int]], list[frozenset[int]]] = cache(self._sort_alike)
        self._union: Callable[..., frozenset[int]] = cache(NONE.union)
        self.all = frozenset(range(len(self._calls)))

    def compare(self, claim: Claim, index: int) -> Comparison:
        partly = index in self._truth.partly_read
        return compare_content(claim, self._truth.made[index], self._history(index), partly_read=partly)

    def fitting(self, claim: Claim) -> frozenset[int]:
        """The calls of which all that the claim says was asked and answered is true."""
        near = self.all
        if claim.response:
            near = self._with_counts(claim.response)
        elif claim.request:
            near = self.asked(claim.request)
        return self._where(near, lambda index: not self.compare(claim, index).wrong)

    def asked(self, request: Action) -> frozenset[int]:
        """The calls with this model and this body or, if it has none, these messages."""
        if id(request) not in self._asked:
            self._asked[id(request)] = request, self._find_asked(request.request or Request())
        return self._asked[id(request)][1]

    def answered(self, response: Action) -> frozenset[int]:
        """The calls with this text, reasoning, tool calls and token counts."""

        def says(index: int) -> bool:
            into, partly = Comparison(), index in self._truth.partly_read
            compare_reply(into, Claim(None, None, response), self._calls[index], partly_read=partly)
            return not into.wrong

        return self._where(self._with_counts(response), says)

    def recognised(self, request: Action | None, response: Action | None) -> frozenset[int] | None:
        """The calls that these two could both belong to, or None when neither is known.

        A fault in their content is for `llm` to report, so one that is like no call rules none out.
        """
        asked = self.asked(request) if request else NONE
        answered = NONE
        if response:
            reply = response.response or Reply()
            # A reply that was lost looks like any that was refused or left unread.
            if reply != Reply() or not asked or asked & self.answered(response):
                answered = self.answered(response) or self._by_gist.get(_gist(reply), NONE)
        return self._both(asked, answered) if asked and answered else asked or answered or None

    def _find_asked(self, request: Request) -> frozenset[int]:
        model = model_of(request)
        if request.body is not None:
            return self._by_body.get((model, _digest(canonical_body(request.body))), NONE)
        turns = request.conversation or from_messages(request.messages or ())

        def says(index: int) -> bool:
            self._history(index).compare_words(into := Comparison(), "", turns)
            return not into.wrong

        return self._where(
            self._union(*(self._by_words.get((model, key), NONE) for key in keys_of(turns))), says
        )

    def _with_counts(self, response: Action) -> frozenset[int]:
        usage = (response.response or Reply()).usage
        exact = self._by_counts.get((usage.input_tokens, usage.output_tokens), NONE)
        return self._union(exact, self._truth.partly_read)

    def _where(self, near: frozenset[int], holds: Callable[[int], bool]) -> frozenset[int]:
        """A thousand calls with one content are tried as one."""
        return self._union(*(alike for alike in self._alike(near) if holds(next(iter(alike)))))

    def _sort_alike(self, indexes: frozenset[int]) -> list[frozenset[int]]:
        alike = defaultdict(list)
        for index in indexes:
            alike[self._contents[index]].append(index)
        return [frozenset(each) for each in alike.values()]

    @cached_property
    def _contents(self) -> list[bytes]:
        def content(call: Call) -> Call:
            return msgspec.structs.replace(call, index=0, concurrent=1, times=None, required=None)

        return [
            _digest(msgspec.json.encode([content(c), exchange.status])) for c, exchange, _ in self._truth.made
        ]

    @cached_property
    def _by_body(self) -> dict[tuple[str | None, bytes], frozenset[int]]:
        return group([(call.model, _digest(canonical_body(call.body)))] for call in self._calls)

    @cached_property
    def _by_words(self) -> dict[tuple[str | None, bytes], frozenset[int]]:
        return group(
            [
                (model, key)
                for model in {call.model, call.response_model or call.model}
                for key in self._history(at).keys
            ]
            for at, call in enumerate(self._calls)
        )

    @cached_property
    def _by_counts(self) -> dict[tuple[int | None, int | None], frozenset[int]]:
        return group(
            [(call.reply.usage.input_tokens, call.reply.usage.output_tokens)] for call in self._calls
        )

    @cached_property
    def _by_gist(self) -> dict[tuple[str, ...], frozenset[int]]:
        return group([gist] if any(gist := _gist(call.reply)) else [] for call in self._calls)


def _gist(reply: Reply) -> tuple[str, ...]:
    return (reply.text, *(each.name for each in reply.tool_calls))


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
