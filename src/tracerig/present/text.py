"""Captured text and figures, put into words for a person."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterable

from tracerig.tracefile.records import Action, Call, Exec, HttpMessage, Invocation

# C0 and C1 controls begin escape sequences or move the cursor; the others reorder or break a line.
_HARMFUL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """One line that a terminal will only display: each control character is spelt out."""
    return _HARMFUL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def tally_of(calls: Iterable[Call]) -> Counter[str]:
    """How many calls had each status. Prewarms are counted apart."""
    return Counter("prewarm" if call.prewarm else call.status for call in calls)


def count_of(tally: Counter[str]) -> str:
    """Such as `3 LLM calls (1 error)`."""
    notable = ", ".join(f"{count} {kind}" for kind, count in sorted(tally.items()) if kind != "success")
    return f"{tally.total()} LLM call{'' if tally.total() == 1 else 's'}" + (
        f" ({notable})" if notable else ""
    )


def title(action: Action) -> str:
    """A few words that tell an action from others of its kind, and hold nothing that was said."""
    match detail := action.detail:
        case Exec(argv=[program, *_]) if program:  # one executable can serve under several names
            return os.path.basename(program)
        case Exec() | Invocation():
            return os.path.basename(detail.executable)
        case HttpMessage(direction="outbound"):
            return f"{detail.method or '?'} {(detail.path or '?').split('?')[0] or '?'}"
        case HttpMessage():
            return str(detail.status or "?")
        case _:
            return detail.model or ""


def command_line(argv: Iterable[str]) -> str:
    """As bash would take it. `shlex.join` alone turns each quote inside a script into five characters."""
    return " ".join(
        "$'" + word.replace("\\", "\\\\").replace("'", "\\'") + "'" if "'" in word else shlex.quote(word)
        for word in argv
    )


def ending(returncode: int) -> str:
    return f"exit {returncode}" if returncode >= 0 else f"signal {-returncode}"
