"""What events mean: the agent's activity, the lines of its transcript, and the reply to a message."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from tracerig.agents.swarm.keys import MASK
from tracerig.agents.swarm.log import Event

# How far back to look for a sign of what the agent is doing.
_RECENT_EVENTS = 2000
_LABELS = {
    "user_message": "user",
    "assistant_message": "agent",
    "subagent_message": "subtask",
    "error": "error",
    "warning": "warning",
    "queued": "queued",
}


class Entry(NamedTuple):
    """A line of the transcript. The text is as captured: not yet fit for a terminal."""

    label: str
    text: str


class Reply(NamedTuple):
    # The assistant's last message in the turn.
    text: str
    # Why the turn did not end well, or None.
    error: str | None = None


def activity(newest_first: Iterable[Event]) -> str:
    for count, event in enumerate(newest_first):
        if count == _RECENT_EVENTS:
            return "working"
        if sign := _sign(event):
            return sign
    return "starting"


def in_turn(newest_first: Iterable[Event]) -> bool:
    return next(filter(None, map(_sign, newest_first)), "starting") not in ("starting", "idle", "stopping")


def _sign(event: Event) -> str | None:
    """The activity that an event begins, if any."""
    match event.source, event.type:
        case "swarm", "stopping" | "ended":
            return "stopping"
        case "swarm", "started" | "lost":
            return "starting"
        case "agent", "agent_ready":
            return "thinking" if event.data.get("busy") else "idle"
        case "agent", "turn_start" | "tool_result":
            return "thinking"
        case "agent", "tool_call":
            return f"tool: {event.data.get('name', '')}"
        case "agent", "turn_end" if _ends_turn(event):
            return "thinking" if event.data.get("busy") else "idle"
    return None


def entry(event: Event) -> Entry | None:
    data = event.data
    match event.source, event.type:
        case "stdout" | "stderr", _:
            return Entry(event.source, event.text)
        case "agent", kind if kind in _LABELS and event.text:
            return Entry(_LABELS[kind], event.text)
        case "agent", "tool_call":
            arguments = data.get("args", "")
            shown = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
            return Entry("tool", f"{data.get('name', '')} {shown}")
        case "agent", "tool_result":
            return Entry("failure" if data.get("is_error") else "result", event.text)
        case "agent", "turn_end" if data.get("error"):
            return Entry("error", str(data["error"]))
        case "swarm", "started":
            return Entry("swarm", f"generation {data.get('generation')} started, pid {data.get('pid')}")
        case "swarm", "stopping":
            return Entry("swarm", "asked to stop")
        case "swarm", "ended":
            return Entry("swarm", f"{data.get('status')}: {data.get('detail')}")
        case "swarm", "lost":
            return Entry("swarm", f"the watcher of generation {data.get('generation')} died")
        case "swarm", "torn":
            return Entry("swarm", f"a torn line of {data.get('bytes')} bytes")
    return None


def reply(events: Iterable[Event], message: str | None, mid_turn: bool = False) -> Reply:
    """Of the first whole turn in `events` that is not some other message's.

    With `mid_turn` they begin in an earlier turn, which may start again: zot does for each call of the model.
    """
    begun, foreign = False, mid_turn
    text = complaint = ""
    for event in events:
        match event.source, event.type:
            case "agent", "turn_start":
                begun = True
            case "agent", "user_message":
                begun, foreign = True, message is not None and not _same(event.text, message)
            case "agent", "assistant_message":
                text, complaint = event.text or text, ""
            case "agent", "error" if begun:
                complaint = event.text or "the agent reported an error"
            case "agent", "turn_end" if _ends_turn(event):
                if begun and not foreign:
                    # Where the end does not say how the turn went, an error that no message followed does.
                    return Reply(text, str(event.data.get("error", complaint) or "") or None)
                begun, foreign, text, complaint = False, False, "", ""
            case "swarm", "ended" | "lost":
                break
    return Reply(text if begun and not foreign else "", "the agent ended before the turn did")


def _ends_turn(event: Event) -> bool:
    """zot also reports the end of each call of the model, with a `stop` and no `step`."""
    return "step" in event.data or event.data.get("stop") != "tool_use"


def _same(logged: str, sent: str) -> bool:
    """The log has a mask for each key, and a replacement for each byte that was not UTF-8."""
    logged, sent = (re.sub("[\ud800-\udfff\ufffd]", "", text).strip() for text in (logged, sent))
    first, masked, _ = logged.partition(MASK)
    return sent.startswith(first) and sent.endswith(logged.rpartition(MASK)[2]) if masked else logged == sent
