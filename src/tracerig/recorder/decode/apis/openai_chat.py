"""OpenAI Chat Completions, and the many services that follow it."""

import re
from typing import ClassVar, Literal

import msgspec
from msgspec import Struct

from tracerig.model import conversation as said
from tracerig.model.llm import Api
from tracerig.recorder.decode.apis import turns
from tracerig.recorder.decode.apis.base import REASONING, TEXT, TOOL, Dialect, Part, openai_usage
from tracerig.recorder.decode.jsonvalue import Object, as_count, as_json, as_object, as_objects, as_text

# The API's own bound on `n`.
_MOST_CHOICES = 128


class _Text(Struct, forbid_unknown_fields=True):
    content: str
    role: str | None = None
    reasoning: None = None
    reasoning_content: None = None
    refusal: None = None


class _OpenChoice(Struct):
    delta: _Text
    index: Literal[0] = 0
    finish_reason: None = None
    error: None = None
    usage: None = None


class _TextChunk(Struct):
    id: str
    model: str
    choices: tuple[_OpenChoice]
    usage: None = None
    error: None = None


_decode_text_chunk = msgspec.json.Decoder(_TextChunk).decode


class OpenAiChat(Dialect):
    api: ClassVar[Api] = "openai-chat"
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
    def conversation(body: Object) -> list[said.Turn]:
        return [_turn(message) for message in as_objects(body.get("messages"))]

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
        self.identify(body.get("model"), body.get("id"))
        choices = as_objects(body.get("choices"))
        # Groq has a place of its own for a stream's counts, and Moonshot puts them in the choice.
        for holder in (*choices[:1], as_object(body.get("x_groq")), body):
            self.read_error(holder)
            if usage := as_object(holder.get("usage")):
                self.usage = openai_usage(usage, "prompt_tokens", "completion_tokens")
        return choices

    def _read_choice(self, choice: Object, member: str) -> list[Object]:
        """Take all but the tool calls, and return those."""
        self.read_error(choice)
        self.finish_reason = as_text(choice.get("finish_reason")) or self.finish_reason
        if self.finish_reason == "error":
            self.error = self.error or "the reply ended with `error`"
        message = as_object(choice.get(member))
        spoken = as_object(message.get("audio")).get("transcript")
        # Legacy completions have `text`, in which Together also repeats a chat's content.
        written = turns.text_of(message.get("content")) if message else choice.get("text")
        for words in written, message.get("refusal"), spoken:
            self._text.add(words)
        self._reasoning.add(_reasoning(message))
        return _calls(message)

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


def _calls(message: Object) -> list[Object]:
    """Some services send the legacy member blank, beside the calls or with none."""
    legacy = as_object(message.get("function_call"))
    return as_objects(message.get("tool_calls")) or ([{"function": legacy}] if any(legacy.values()) else [])


def _reasoning(message: Object) -> str:
    """The first place that has any, as services repeat it in several."""
    for name in ("reasoning_content", "reasoning", "reasoning_text", "thinking"):
        if text := as_text(message.get(name)):
            return text
    for name in ("reasoning_details", "thinking_blocks", "content"):
        parts = (part for part in as_objects(message.get(name)) if name != "content" or "text" not in part)
        thoughts = (part.get("text") or part.get("summary") or part.get("thinking") for part in parts)
        if text := "".join(map(turns.text_of, thoughts)):
            return text
    return ""


def _turn(message: Object) -> said.Turn:
    if message.get("role") == "tool":
        return said.Turn("tool", (turns.tool_result(message.get("content"), message.get("tool_call_id")),))
    # Every request repeats the whole history, and most of it is like this.
    if message.keys() == {"role", "content"} and isinstance(message["content"], str):
        return turns.turn(message["role"], message["content"], openai_part, [])
    more: list[said.Part] = [said.Reasoning(thought)] if (thought := _reasoning(message)) else []
    for call in _calls(message):
        target = as_object(call.get("function") or call.get("custom"))
        more.append(
            turns.tool_use(target.get("name"), target.get("arguments", target.get("input")), call.get("id"))
        )
    return turns.turn(message.get("role"), message.get("content"), openai_part, more)


def openai_part(part: Object) -> said.Part | None:
    """Of a message in any of OpenAI's APIs."""
    if audio := as_object(part.get("input_audio")):
        return turns.inline(f"audio/{as_text(audio.get('format'))}", audio.get("data"))
    holder = as_object(part.get("image_url")) or as_object(part.get("file")) or part
    if place := next(
        filter(None, map(holder.get, ("url", "image_url", "file_data", "file_url", "file_id"))), None
    ):
        return turns.linked(place)
    return turns.text_part(part)
