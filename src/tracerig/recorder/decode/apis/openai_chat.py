"""OpenAI Chat Completions, and the many services that follow it."""

import re
from typing import Literal

import msgspec
from msgspec import Struct

from tracerig.model.llm import Message
from tracerig.recorder.decode.apis.base import (
    REASONING,
    TEXT,
    TOOL,
    Dialect,
    Part,
    message_of,
    openai_usage,
    text_of,
)
from tracerig.recorder.decode.jsonvalue import Object, as_count, as_json, as_object, as_objects, as_text

# The API's own bound on `n`.
_MOST_CHOICES = 128


class _Text(Struct, forbid_unknown_fields=True):
    content: str
    role: str | None = None
    reasoning: None = None
    reasoning_content: None = None


class _OpenChoice(Struct):
    delta: _Text
    index: Literal[0] = 0
    finish_reason: None = None
    error: None = None


class _TextChunk(Struct):
    id: str
    model: str
    choices: tuple[_OpenChoice]
    usage: None = None
    error: None = None


_decode_text_chunk = msgspec.json.Decoder(_TextChunk).decode


class OpenAiChat(Dialect):
    api = "openai-chat"
    provider = "openai"
    path = certain_path = re.compile(r"(?:/deployments/(?P<model>[^/]+))?/chat/completions$")
    ends_with_done = True

    def __init__(self) -> None:
        super().__init__()
        self._text = Part(TEXT)
        self._reasoning = Part(REASONING)
        self.parts += self._text, self._reasoning
        self._tool_by_id: dict[tuple[str, int | None], Part] = {}
        self._tool_by_index: dict[int | None, Part] = {}
        self._open_choices: set[int] = set()
        self._ended_choices: set[int] = set()

    @staticmethod
    def is_request(body: Object) -> bool:
        return "messages" in body or "model" in body

    @staticmethod
    def messages(body: Object) -> list[Message]:
        return [
            message_of(message.get("role"), message.get("content"))
            for message in as_objects(body.get("messages"))
        ]

    def read_event(self, event: Object) -> None:
        for choice in self._read_envelope(event):
            index = as_count(choice.get("index")) or 0
            if index >= _MOST_CHOICES:
                continue
            if choice.get("finish_reason"):
                self._ended_choices.add(index)
                self._open_choices.discard(index)
            elif index not in self._ended_choices:
                self._open_choices.add(index)
            self.finished = not self._open_choices
            if index == 0:
                for delta in self._read_choice(choice, "delta"):
                    self._read_tool_delta(delta)

    def read_text_delta(self, payload: bytes) -> bool:
        try:
            chunk = _decode_text_chunk(payload)
        except ValueError:
            return False
        if self.finished or chunk.model != self.model or chunk.id != self.id or 0 not in self._open_choices:
            return False
        self._text.pieces.append(chunk.choices[0].delta.content)
        return True

    def read_whole(self, body: Object) -> None:
        for choice in self._read_envelope(body)[:1]:
            self.finished = True
            self.parts += [self._new_tool(call) for call in self._read_choice(choice, "message")]

    def _read_envelope(self, body: Object) -> list[Object]:
        self.read_error(body)
        self.identify(body.get("model"), body.get("id"))
        if usage := as_object(body.get("usage")):
            self.usage = openai_usage(usage, "prompt_tokens", "completion_tokens")
        return as_objects(body.get("choices"))

    def _read_choice(self, choice: Object, member: str) -> list[Object]:
        """Take all but the tool calls, and return those."""
        self.read_error(choice)
        self.finish_reason = as_text(choice.get("finish_reason")) or self.finish_reason
        message = as_object(choice.get(member))
        self._text.add(text_of(message.get("content")))
        self._reasoning.add(message.get("reasoning_content") or message.get("reasoning"))
        if function := message.get("function_call"):
            return [{"function": function}]
        return as_objects(message.get("tool_calls"))

    def _read_tool_delta(self, delta: Object) -> None:
        """Services differ in which of id and index they send, and some give every call index 0."""
        piece = self._new_tool(delta)
        index = as_count(delta.get("index"))
        if piece.id:
            tool = self._tool_by_id.setdefault((piece.id, index), piece)
        elif index is not None:
            tool = self._tool_by_index.get(index, piece)
        else:
            tool = self.parts[-1] if self.parts[-1].kind == TOOL and not piece.name else piece
        self._tool_by_index[index] = tool
        if tool is piece:
            self.parts.append(tool)
        else:
            tool.name = tool.name or piece.name
            tool.pieces += piece.pieces

    @staticmethod
    def _new_tool(call: Object) -> Part:
        target = as_object(call.get("function") or call.get("custom"))
        arguments = as_json(target.get("arguments", target.get("input")))
        return Part(TOOL, arguments, call_id=call.get("id"), name=target.get("name"))
