"""Cohere's chat: version 2, and version 1 with its one `message` and its stream of lines."""

import re

from tracerig.model.conversation import Turn
from tracerig.model.llm import Usage
from tracerig.recorder.decode.apis import turns
from tracerig.recorder.decode.apis.base import REASONING, TEXT, TOOL, Dialect, Part, total
from tracerig.recorder.decode.apis.openai_chat import OpenAiChat
from tracerig.recorder.decode.jsonvalue import Object, as_json, as_object, as_objects, as_repeated, as_text

_ROLES = {"CHATBOT": "assistant", "USER": "user", "SYSTEM": "system"}


class Cohere(Dialect):
    api = "cohere-chat"
    provider = "cohere"
    framing = "lines"
    path = re.compile(r"/v[12]/chat$")
    certain_path = re.compile(r"/v2/chat$")

    def __init__(self) -> None:
        super().__init__()
        self._text, self._reasoning = Part(TEXT), Part(REASONING)
        self.parts += self._text, self._reasoning

    @staticmethod
    def is_request(body: Object) -> bool:
        return "model" in body and ("messages" in body or "message" in body)

    @staticmethod
    def conversation(body: Object) -> list[Turn]:
        if "messages" in body:
            return OpenAiChat.conversation(body)
        history = as_objects(body.get("chat_history"))
        earlier = (
            turns.turn(_ROLES.get(as_text(each.get("role")), "tool"), each.get("message")) for each in history
        )
        results = [
            turns.tool_result(as_json(each.get("outputs")), None)
            for each in as_objects(body.get("tool_results"))
        ]
        return [
            *turns.system_prompt(body.get("preamble")),
            *earlier,
            turns.turn("user", body.get("message"), more=results),
        ]

    def read_event(self, event: Object) -> None:
        self.identify(None, event.get("id") or event.get("generation_id"))
        match event.get("event_type"):
            case "text-generation":
                self._text.add(event.get("text"))
            case "stream-end":
                self._text.pieces = []
                self.read_whole(
                    as_object(event.get("response")) | {"finish_reason": event.get("finish_reason")}
                )
            case None if "type" not in event:  # a whole reply, on one line
                self.read_whole(event)
                self.read_error({"error": as_text(event.get("message"))})
            case None:
                delta = as_object(event.get("delta"))
                self._read(as_object(delta.get("message")), delta)

    def read_whole(self, body: Object) -> None:
        self.identify(None, body.get("id") or body.get("generation_id"))
        self._text.add(body.get("text"))
        self._read(as_object(body.get("message")) or body, body)
        self.finished |= "text" in body

    def _read(self, message: Object, ending: Object) -> None:
        """A stream has one object where a whole reply has a list."""
        for part in as_repeated(message.get("content")):
            self._text.add(part.get("text"))
            self._reasoning.add(part.get("thinking"))
        self._reasoning.add(message.get("tool_plan"))
        for call in as_repeated(message.get("tool_calls")):
            function = as_object(call.get("function")) or call
            if function.get("name") or self.parts[-1].kind != TOOL:
                self.parts.append(Part(TOOL, call_id=call.get("id"), name=function.get("name")))
            self.parts[-1].add(as_json(function.get("arguments", function.get("parameters"))))
        self.read_error(ending)
        if reason := as_text(ending.get("finish_reason")):
            self.end_with(reason, failed=reason.startswith("ERROR") or reason == "TIMEOUT")
        if counts := as_object(ending.get("usage") or ending.get("meta")):
            self.usage = cohere_usage(counts)


def cohere_usage(counts: Object) -> Usage:
    """What was billed, which leaves out Cohere's own preamble. Its counts may be written as 5.0."""
    billed = as_object(counts.get("billed_units") or counts.get("tokens"))
    whole = {name: int(n) if isinstance(n, float) and n.is_integer() else n for name, n in billed.items()}
    return Usage(total(whole, "input_tokens"), total(whole, "output_tokens"))
