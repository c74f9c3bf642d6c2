"""A run's conversations with each turn once, although every request repeats all that came before."""

from collections import Counter

from tracerig.tracefile.kinds.llm import LlmRequest
from tracerig.tracefile.kinds.said import BOILERPLATE, labelled
from tracerig.tracefile.records import Call


class Conversation:
    def __init__(self) -> None:
        self._seen: set[tuple[int, int]] = set()
        self._requests: set[str] = set()
        self._replies: set[int] = set()

    def news(self, call: Call, request: LlmRequest) -> list[tuple[str, str]] | None:
        """What no earlier call has shown. None if the whole request was made before, as in a retry."""
        is_repeat = call.request_sha256 in self._requests
        self._requests.add(call.request_sha256)
        turns = request.turns
        last = max((at for at, turn in enumerate(turns) if turn.role == "assistant"), default=-1)
        times, fresh = Counter[int](), []
        for at, turn in enumerate(() if is_repeat else turns):
            is_reply = turn.role == "assistant"
            for label, text in labelled(turn):
                times[key := hash((label, text))] += 1
                # A client may spell an earlier reply's tool calls and reasoning anew.
                known = (key, times[key]) in self._seen or (
                    is_reply and bool(self._replies) and (label != "assistant" or hash(text) in self._replies)
                )
                if not known or (at > last and label not in BOILERPLATE):
                    fresh.append((label, text))
                self._seen.add((key, times[key]))
        self._replies.add(hash(call.text))
        return None if is_repeat else fresh
