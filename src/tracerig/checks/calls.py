"""Telling which of the ledger's calls a tracer's `llm.request` or `llm.response` stands for."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, cached_property
from typing import Any, TypeVar

import msgspec

from tracerig.checks.truth import Made
from tracerig.model.evidence import Action, Request
from tracerig.model.llm import Message, Outcome, Reply

Key = TypeVar("Key", bound=Hashable)
# A part of a request or a response, by the name that a failure gives it.
Facts = dict[str, str | bytes | int | None]
NONE: frozenset[int] = frozenset()


def _number(text: str) -> float | int:
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


_decode = msgspec.json.Decoder(float_hook=_number).decode


def canonical(text: str | bytes) -> bytes:
    """JSON without what a tracer's own encoder may change: spacing, escapes, key order, and 1.0 for 1."""
    return msgspec.json.encode(_decode(text), order="sorted")


def request_facts(model: str | None, body: dict[str, Any] | None, messages: Iterable[Message]) -> Facts:
    if body is not None:
        return {"model": model, "body": canonical(msgspec.json.encode(body))}
    # A message that holds only a tool call has no text, and tracers differ on whether it is one.
    return {"model": model, "messages": msgspec.json.encode([each for each in messages if each.text])}


def response_facts(outcome: Outcome, reply: Reply) -> Facts:
    tools = [(each.name, each.id, _arguments(each.arguments)) for each in reply.tool_calls]
    return {
        "outcome": outcome,
        "text": reply.text,
        "reasoning": reply.reasoning,
        "tool calls": msgspec.json.encode(tools),
        "input tokens": reply.usage.input_tokens,
        "output tokens": reply.usage.output_tokens,
    }


def claimed_request(action: Action) -> Facts:
    request = action.request or Request()
    named = (request.body or {}).get("model")
    model = request.model or (named if isinstance(named, str) else None)
    return request_facts(model, request.body, request.messages or ())


def claimed_response(action: Action) -> Facts:
    return response_facts(action.status, action.response or Reply())


def true_request(made: Made, *, whole: bool) -> Facts:
    return request_facts(made.call.model, made.call.body if whole else None, made.call.messages)


def true_response(made: Made) -> Facts:
    return response_facts(made.call.outcome, made.call.reply)


def group(keys: Iterable[Iterable[Key]]) -> dict[Key, frozenset[int]]:
    """For each key, the positions that have it."""
    places = defaultdict(list)
    for index, some in enumerate(keys):
        for key in some:
            places[key].append(index)
    return {key: frozenset(indexes) for key, indexes in places.items()}


class Calls:
    """Each answer is a set of indexes into the ledger's calls. Equal answers are one object."""

    def __init__(self, made: Sequence[Made]) -> None:
        self._made = made
        self._known: dict[int, frozenset[int]] = {}
        self._both: Callable[[frozenset[int], frozenset[int]], frozenset[int]] = cache(frozenset.__and__)
        self.all = frozenset(range(len(made)))

    def asked(self, request: Action) -> frozenset[int]:
        """The calls with exactly this request."""
        if id(request) not in self._known:
            facts = claimed_request(request)
            index = self._by_body if "body" in facts else self._by_messages
            self._known[id(request)] = index.get(_digest(facts), NONE)
        return self._known[id(request)]

    def answered(self, response: Action) -> frozenset[int]:
        """The calls with exactly this response."""
        return self._by_response.get(_digest(claimed_response(response)), NONE)

    def recognised(self, request: Action | None, response: Action | None) -> frozenset[int] | None:
        """The calls that these two could both belong to, or None when neither is known.

        A fault in their content is for `llm` to report, so one that is like no call rules none out.
        """
        asked = self.asked(request) if request else NONE
        answered = NONE
        if response:
            answered = self.answered(response) or self._by_gist.get(_gist(response.response or Reply()), NONE)
        return self._both(asked, answered) if asked and answered else asked or answered or None

    @cached_property
    def _by_body(self) -> dict[bytes, frozenset[int]]:
        return group([_digest(true_request(each, whole=True))] for each in self._made)

    @cached_property
    def _by_messages(self) -> dict[bytes, frozenset[int]]:
        return group([_digest(true_request(each, whole=False))] for each in self._made)

    @cached_property
    def _by_response(self) -> dict[bytes, frozenset[int]]:
        return group([_digest(true_response(each))] for each in self._made)

    @cached_property
    def _by_gist(self) -> dict[tuple[str, ...], frozenset[int]]:
        return group([gist] if any(gist := _gist(each.call.reply)) else [] for each in self._made)


def _arguments(text: str) -> str | msgspec.Raw:
    try:
        return msgspec.Raw(canonical(text))
    except (msgspec.DecodeError, RecursionError):
        return f"not JSON: {text}"


def _gist(reply: Reply) -> tuple[str, ...]:
    return (reply.text, *(each.name for each in reply.tool_calls))


def _digest(facts: Facts) -> bytes:
    return hashlib.sha256(msgspec.json.encode(facts)).digest()
