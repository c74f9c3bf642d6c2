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
        times, fresh = Counter[int](), []
        for turn in () if is_repeat else turns:
            for label, text in labelled(turn):
                times[key := hash((label, text))] += 1
                # A client may spell an earlier reply's tool calls and reasoning anew.
                is_reply = turn.role == "assistant" and (label != "assistant" or hash(text) in self._replies)
                if (key, times[key]) not in self._seen and not (is_reply and self._replies):
                    fresh.append((label, text))
                self._seen.add((key, times[key]))
        # Another conversation may begin with the same words.
        if all(label in BOILERPLATE for label, _ in fresh):
            fresh += request.latest()
        self._replies.add(hash(call.text))
        return None if is_repeat else fresh
