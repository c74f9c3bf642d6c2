"""An LLM call, and the request and the response under it."""

from itertools import takewhile
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import msgspec

from tracerig.model import evidence
from tracerig.model.conversation import Text, ToolResult, Turn
from tracerig.model.llm import Message, Reply
from tracerig.tracefile.kinds import genai
from tracerig.tracefile.kinds.base import Attributes, Detail, Line
from tracerig.tracefile.kinds.http import server
from tracerig.tracefile.kinds.said import BOILERPLATE, labelled
from tracerig.tracefile.prices import dollars

if TYPE_CHECKING:
    from tracerig.tracefile.reader import Trace
    from tracerig.tracefile.records import Action

# Some clients never send the replies back, so that all their messages look new.
_MOST_LATEST = 3


def messages_of(conversation: tuple[Turn, ...]) -> tuple[Message, ...]:
    """Roles and texts alone. Each tool's result is a message, ahead of the text that came with it."""
    found: list[Message] = []
    for turn in conversation:
        results = [Message("tool", part.text) for part in turn.parts if isinstance(part, ToolResult)]
        texts = [part.text for part in turn.parts if isinstance(part, Text)]
        found += results
        if any(texts) or (texts and not results):
            found.append(Message(turn.role, "\n".join(texts)))
    return tuple(found)


class _OfModel(Detail, frozen=True, kw_only=True):
    model: str | None

    def title(self) -> str:
        return self.model or ""


class LlmRequest(_OfModel, frozen=True, kw_only=True, tag="llm.request"):
    body: dict[str, Any] | None
    conversation: tuple[Turn, ...] = ()
    # Format 1 has these in place of a conversation.
    plain: tuple[Message, ...] = msgspec.field(default=(), name="messages")

    @property
    def messages(self) -> tuple[Message, ...]:
        return self.plain or messages_of(self.conversation)

    @property
    def turns(self) -> tuple[Turn, ...]:
        return self.conversation or tuple(Turn(each.role, (Text(each.text),)) for each in self.plain)

    def latest(self) -> list[tuple[str, str]]:
        """What was added since the last reply, without the agent's boilerplate."""
        fresh = [*takewhile(lambda turn: turn.role != "assistant", reversed(self.turns))]
        said = [each for turn in reversed(fresh) for each in labelled(turn) if each[0] not in BOILERPLATE]
        return [each for at, each in enumerate(said) if each[0] == "tool" or at >= len(said) - _MOST_LATEST]

    def claim(self, trace: "Trace") -> Attributes:
        return {"request": evidence.Request(model=self.model, body=self.body, messages=self.messages)}


class LlmResponse(_OfModel, frozen=True, kw_only=True, tag="llm.response"):
    id: str | None
    reply: Reply

    def claim(self, trace: "Trace") -> Attributes:
        return {"response": self.reply, "response_model": self.model, "response_id": self.id}


class LlmCall(_OfModel, frozen=True, kw_only=True, tag="llm.call"):
    covers_children: ClassVar[bool] = True
    span_kind: ClassVar[Literal["internal", "client"]] = "client"

    stream: int
    # Any name: a later release decodes more APIs. The next two are in OpenTelemetry's words.
    api: str
    operation: str
    provider: str
    authority: str | None
    # The reply was asked for as a stream. Format 1 does not say.
    streams: bool | None = None
    websocket: bool
    prewarm: bool
    request_sha256: str
    # The ids of its llm.request and llm.response. This and all below are unset until the call ends.
    request: int
    response: int | None = None
    response_sha256: str | None = None
    http_status: int | None = None
    first_chunk_ns: int | None = None
    # Why it is not a success.
    reason: str = ""
    # Only while it is open: the text that has come, as of a moment ago.
    so_far: str = ""

    def asked(self, trace: "Trace") -> LlmRequest:
        detail = trace.action(self.request).detail
        assert isinstance(detail, LlmRequest)
        return detail

    def answer(self, trace: "Trace") -> LlmResponse:
        """Until the call ends, only its text so far."""
        if self.response is None:
            return LlmResponse(model=None, id=None, reply=Reply(text=self.so_far))
        detail = trace.action(self.response).detail
        assert isinstance(detail, LlmResponse)
        return detail

    def line(self, action: "Action", trace: "Trace", *, full: bool) -> Line:
        call = trace.call(action)
        unanswered = "no response" if call.end_ns else "still open"
        notes = [call.api, call.library, f"HTTP {call.http_status}" if call.http_status else unanswered]
        tokens = {"in": call.usage.input_tokens, "out": call.usage.output_tokens}
        notes += (f"{count} {way}" for way, count in tokens.items() if count is not None)
        if call.cost_usd is not None:
            notes.append(dollars(call.cost_usd))
        if call.end_ns:
            notes.append(f"{(call.end_ns - call.start_ns) / 1e9:.3f} s")
        if call.response_model not in (None, call.model):
            notes.append(f"served by {call.response_model}")
        if call.hit_limit:
            notes.append("hit the length limit")
        asked = self.asked(trace)
        said = [each for turn in asked.turns for each in labelled(turn)] if full else asked.latest()
        said += [("reasoning", call.reasoning), ("reply", call.text)]
        # Where tool calls are actions, those have their arguments and results.
        if "tool.call" in trace.run.captured and call.status == "success" and not full:
            said = [each for each in said if each[0] != "tool" or action.id not in trace.answering]
        else:
            said += [("tool call", f"{tool.name} {tool.arguments}") for tool in call.tool_calls]
        head = f"{call.model or '?'}  {'prewarm' if call.prewarm else call.status}"
        return Line(head, notes, [*said, ("problem", call.reason)])

    def span_name(self) -> str:
        return f"{self.operation} {self.title()}"

    def attributes(self, trace: "Trace", *, content: bool) -> Attributes:
        stream = trace.streams[self.stream]
        peer = server(self.authority, stream)
        return {
            **genai.attributes(self, self.asked(trace), self.answer(trace), content=content),
            "server.address": peer.host,
            "server.port": peer.port,
            "http.response.status_code": self.http_status,
            "tracerig.llm.api": self.api,
            "tracerig.llm.prewarm": self.prewarm or None,
            "tracerig.capture.source": stream.source,
            "tracerig.capture.library": stream.library,
        }

    def failure(self) -> tuple[str, str]:
        return str(self.http_status) if (self.http_status or 0) >= 400 else "", self.reason

    def claim(self, trace: "Trace") -> Attributes:
        return {"server": server(self.authority, trace.streams[self.stream]), "http_status": self.http_status}
