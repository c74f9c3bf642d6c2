"""Which recorded call a request is, and what to say if it is none."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from tracerig.likeness import Form, Likeness, Parting, partings
from tracerig.model.tape import Call, Tape

# A base URL can put anything in front of this. Gemini's and Bedrock's routes name the model.
_ROUTE = re.compile(r"(?:models?/.*|[^/]*)$")
# An agent that is given the same tool call again and again might never end.
_MOST_SERVINGS = 3
_MOST_SAID = 3


def route_of(target: str) -> str:
    found = _ROUTE.search(unquote(urlsplit(target).path).rstrip("/"))
    return found[0] if found else ""


class Matcher:
    """A request is matched by its content and not by its turn, so calls may come in any order."""

    def __init__(self, tape: Tape, likeness: Likeness) -> None:
        self._tape, self._likeness = tape, likeness
        self._forms: dict[int, Form] = {}
        self._by_hash = defaultdict(list)
        for at, call in enumerate(tape.calls):
            self._by_hash[call.request_sha256].append(at)
        self._kinds = [(route_of(call.path).rpartition(":")[2], call.websocket) for call in tape.calls]
        # Those that have had their own request, and how often each has been served at all.
        self._matched: set[int] = set()
        self._served = Counter[int]()
        self._requests = 0
        self._said: set[Parting] = set()
        self._repeating: list[int] = []
        self.differences: list[str] = []

    def knows(self, target: str) -> bool:
        return (route_of(target).rpartition(":")[2], False) in self._kinds

    def match(self, target: str, raw: bytes, *, websocket: bool) -> tuple[Call | None, bool]:
        """The call to answer with, if any, and whether the request is that call's own."""
        calls, route = self._tape.calls, route_of(target)
        same = self._by_hash.get(hashlib.sha256(raw).hexdigest(), ())
        free = (at for at in same if at not in self._matched and route_of(calls[at].path) == route)
        if (found := next(free, None)) is not None:
            return self._take(found), True
        body = _parsed(raw)
        form, prewarm = self._form_of(body, target), body.get("generate") is False
        kin = [
            at for at, call in enumerate(calls) if (call.websocket, not call.number) == (websocket, prewarm)
        ]
        found = next((at for at in kin if at not in self._matched and self._form(at) == form), None)
        if found is not None:
            return self._take(found), True
        self._requests += not prewarm
        kin.sort(key=lambda at: self._served[at])
        if not kin:
            if not prewarm:
                way = "on a WebSocket" if websocket else "over HTTP"
                self.differences.append(f"request {self._requests} is new: no recorded call went {way}")
            return None, prewarm
        nearest = kin[self._likeness.nearest(form, [self._form(at) for at in kin])]
        if not prewarm:
            self._explain(nearest, form)
        self._served[nearest] += 1
        return (calls[nearest] if self._served[nearest] <= _MOST_SERVINGS else None), prewarm

    def report(self) -> list[str]:
        """All differences, once the run is over."""
        unused = [
            call.number for at, call in enumerate(self._tape.calls) if not (self._served[at] or call.optional)
        ]
        said = list(self.differences)
        if self._repeating:
            said.append(f"{_listed(self._repeating)}: as above")
        return [*said, f"{_listed(unused)} never came"] if unused else said

    @property
    def matched(self) -> int:
        return sum(bool(self._tape.calls[at].number) for at in self._matched)

    def _take(self, at: int) -> Call:
        self._matched.add(at)
        self._served[at] += 1
        self._requests += bool(self._tape.calls[at].number)
        return self._tape.calls[at]

    def _form(self, at: int) -> Form:
        if at not in self._forms:
            call = self._tape.calls[at]
            self._forms[at] = self._form_of(self._tape.request(call), call.path)
        return self._forms[at]

    def _form_of(self, body: dict[str, Any], target: str) -> Form:
        """A request that builds on a stored response has no history but that id, which a replay keeps."""
        earlier = body.get("previous_response_id") or body.get("previous_interaction_id")
        return self._likeness.form(body | {"route": route_of(target), "the response before": earlier})

    def _explain(self, at: int, form: Form) -> None:
        number, body = self._tape.calls[at].number, self._likeness.body
        found = list(partings(body(self._form(at)), body(form)))
        # What differed once is in the history of every later request.
        fresh = [each for each in found if each not in self._said]
        self._said.update(found)
        more = [f"and {len(fresh) - _MOST_SAID} more"] * (len(fresh) > _MOST_SAID)
        words = "; ".join([*map(str, fresh[:_MOST_SAID]), *more])
        if self._served[at]:
            how = (
                f"nearest is call {number}" + f", but {words}" * bool(words)
                if found
                else f"it repeats call {number}"
            )
            self.differences.append(f"request {self._requests} is new: {how}")
        elif fresh:
            self.differences.append(f"call {number}: {words}")
        else:
            self._repeating.append(number)


def _parsed(raw: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(raw, type=dict[str, Any])
    except (ValueError, RecursionError):
        return {"body": raw.decode(errors="replace")}


def _listed(numbers: list[int]) -> str:
    def runs() -> Iterator[str]:
        for _, group in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]):
            first, *rest = (number for _, number in group)
            yield f"{first} to {rest[-1]}" if rest else str(first)

    return f"call{'s' * (len(numbers) > 1)} {', '.join(runs())}"
