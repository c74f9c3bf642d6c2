"""What every vendor has: a command line, a way to point it at a provider, and a stream of events."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from msgspec import Struct

from tracerig.agents.categories import categorise

Kind = Literal[
    "session",  # id: the vendor's own id, which resumes it; text: its working directory, if it tells
    "turn_start",
    "text",  # text: one whole message of the assistant
    "tool_call",  # id, name; text: the arguments
    "tool_result",  # id, text, ok
    "turn_end",  # a turn that was completed
    "waiting",  # it has answered, and stays for tasks that it started in the background
    "end",  # the vendor's terminal event; ok: whether it reports success; text: what cut the work short
    "error",  # text
    "rate_limit",  # text
    "warning",  # text: perhaps labelled an error, but the terminal event decides
    "gap",  # text: a line that could not be read
]
# After a terminal event, one of these shows that it was not the last.
WORK: frozenset[Kind] = frozenset({"turn_start", "text", "tool_call"})
OUTPUT_LIMIT = "the model reached its limit of output tokens"
FILTERED = "a content filter stopped the model's reply"
Record = dict[str, Any]


class Event(Struct, frozen=True, omit_defaults=True):
    kind: Kind
    text: str = ""
    name: str = ""
    id: str = ""
    ok: bool = True
    # For what a subagent says and does, the id of the tool call that started it.
    parent: str = ""


class Endpoint(NamedTuple):
    """A local provider. `base_url` has no path."""

    base_url: str
    api_key: str
    ca_file: Path


class Offline(NamedTuple):
    """What points a CLI at an endpoint, with no retries and no other traffic. The key is only in `env`."""

    env: dict[str, str]
    # By their paths in HOME.
    files: dict[str, str] = {}  # noqa: RUF012 - never changed
    args: tuple[str, ...] = ()


class Vendor(ABC):
    """Each turn is read by a shallow copy, so `events` may keep immutable notes in its attributes."""

    # Also its command, and its recipe.
    name: str
    # Which of `turn_start` and `turn_end` it has events for.
    reports: frozenset[Kind] = frozenset({"turn_end"})
    # Whether its `text` events are pieces of one message.
    streams_text = False
    # Whether it tells its session before it calls the model.
    early_session = True
    # The variables that let it work unasked in a folder that it has not seen before.
    trust: ClassVar[dict[str, str]] = {}

    @abstractmethod
    def arguments(self, prompt: str, resume: str | None, extra: Sequence[str]) -> list[str]:
        """One headless turn that prints JSON lines. The prompt may look like an option."""

    @abstractmethod
    def offline(self, endpoint: Endpoint) -> Offline: ...

    @abstractmethod
    def events(self, record: Record) -> Iterator[Event]:
        """The meaning of one line: none for an unknown type. It may raise on a known one of a wrong shape."""

    def as_sent(self, prompt: str) -> str:
        """A prompt as the model gets it."""
        return prompt


def complaint(text: object, status: object = None) -> Event:
    """The event for a failure that a vendor reports, with the HTTP status if it tells one."""
    said = f"status {status}: {as_text(text)}" if status else as_text(text)
    return Event("rate_limit" if "rate-limit" in categorise([said]) else "error", said)


def cut_short(reason: str) -> Event:
    """The end of a turn that stopped before its work was done, though the CLI may call that a success."""
    return Event("end", reason, ok=False)


def as_text(value: object) -> str:
    """Text as it is, the text of content blocks, or anything else as JSON."""
    if isinstance(value, list) and all(isinstance(block, dict) and "text" in block for block in value):
        return "\n".join(str(block["text"]) for block in value)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
