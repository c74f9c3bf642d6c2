"""A tracer's actions and links, arranged for look-up."""

from collections import defaultdict
from collections.abc import Iterable

from tracerig.model.evidence import Action, Evidence

CALL_REQUEST, CALL_RESPONSE = "llm.call.request", "llm.call.response"


class Actions:
    """Links that name no action are left out. It is for `graph` to report them."""

    def __init__(self, evidence: Evidence) -> None:
        self.by_id = {action.id: action for action in evidence.actions}
        self._by_kind = defaultdict(list)
        for action in evidence.actions:
            self._by_kind[action.kind].append(action)
        self.children: dict[str, list[str]] = {name: [] for name in self.by_id}
        self._linked = defaultdict(list)
        for link in dict.fromkeys(evidence.links):
            if link.parent in self.by_id and link.child in self.by_id:
                self.children[link.parent].append(link.child)
                self._linked[link.parent, link.role].append(self.by_id[link.child])

    def of(self, kind: str) -> list[Action]:
        return self._by_kind.get(kind, [])

    def linked(self, parent: Action, role: str) -> list[Action]:
        return self._linked.get((parent.id, role), [])

    def halves(self, call: Action) -> tuple[Action | None, Action | None]:
        """The request and the response that an `llm.call` links."""
        requests, responses = self.linked(call, CALL_REQUEST), self.linked(call, CALL_RESPONSE)
        return next(iter(requests), None), next(iter(responses), None)

    def under(self, tops: Iterable[str]) -> set[str]:
        """These actions, and all that can be reached from them."""
        reached = set(tops)
        waiting = list(reached)
        while waiting:
            fresh = set(self.children[waiting.pop()]) - reached
            reached |= fresh
            waiting += fresh
        return reached


def name(action: Action) -> str:
    return f"{action.kind} {action.id}"
