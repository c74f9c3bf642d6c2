"""Which of the ledger's calls must have come before which, going by what their requests quote."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tracerig.model.conversation import Text, ToolUse
from tracerig.model.ledger import Call

# A shorter reply could be in a request that was written before it.
_TELLING_LENGTH = 16
_RETRIED = (408, 409, 429)


def quotations(calls: Sequence[Call]) -> tuple[dict[int, int], dict[int, int]]:
    """By position: when the last reply that a call quotes began, and when one that quotes it was answered."""
    authors = defaultdict(list)
    for index, call in enumerate(calls):
        for words in call.reply.text, *(tool.id or "" for tool in call.reply.tool_calls):
            if len(words) >= _TELLING_LENGTH:
                authors[words].append(index)
    built_on: dict[int, int] = {}
    quoted_at: dict[int, int] = {}
    for index, call in enumerate(calls):
        for quoted, *rivals in filter(None, map(authors.get, _quotes(call))):
            earlier, later = calls[quoted].times, call.times
            if rivals or not (
                earlier and later and earlier.reply_began and earlier.reply_began < later.asked
            ):
                continue
            built_on[index] = max(built_on.get(index, 0), earlier.reply_began)
            if later.reply_ended:
                quoted_at[quoted] = min(quoted_at.get(quoted, later.reply_ended), later.reply_ended)
    return built_on, quoted_at


def retried(calls: Sequence[tuple[Call, int | None]]) -> frozenset[int]:
    """The positions of the calls, each given with its HTTP status, that were refused and then sent again."""
    last = {call.request_sha256: index for index, (call, _) in enumerate(calls)}
    return frozenset(
        index
        for index, (call, status) in enumerate(calls)
        if (status in _RETRIED or (status or 0) >= 500) and last[call.request_sha256] > index
    )


def _quotes(call: Call) -> Iterator[str]:
    for turn in call.conversation or ():
        for part in turn.parts if turn.role == "assistant" else ():
            if isinstance(part, Text | ToolUse):
                yield part.text if isinstance(part, Text) else part.id or ""
