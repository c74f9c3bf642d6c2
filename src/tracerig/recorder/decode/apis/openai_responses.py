"""OpenAI Responses, over HTTP and over WebSocket."""

import re
from typing import ClassVar, Literal

import msgspec
from msgspec import Struct

from tracerig.model import conversation as said
from tracerig.model.llm import Api
from tracerig.recorder.decode.apis import turns
from tracerig.recorder.decode.apis.base import OTHER, REASONING, TEXT, TOOL, Dialect, Part, openai_usage
from tracerig.recorder.decode.apis.openai_chat import openai_part
from tracerig.recorder.decode.jsonvalue import Object, as_count, as_json, as_object, as_objects, as_text

_DELTAS = {
    "response.output_text.delta": TEXT,
    "response.refusal.delta": TEXT,
    "response.audio.transcript.delta": TEXT,
    # Realtime's, now and in its beta.
    "response.output_audio_transcript.delta": TEXT,
    "response.audio_transcript.delta": TEXT,
    "response.text.delta": TEXT,
    "response.reasoning_text.delta": REASONING,
    "response.reasoning_summary_text.delta": REASONING,
    "response.function_call_arguments.delta": TOOL,
    "response.custom_tool_call_input.delta": TOOL,
}
# OpenAI's own tools that a client may have to run, and the members that hold such a call's arguments.
_BUILT_IN = {"shell_call", "local_shell_call", "apply_patch_call", "computer_call", "tool_search_call"}
_ARGUMENTS = ("action", "actions", "operation", "arguments")
# `response.incomplete` is a reply that met its token limit or a filter: the call itself ran to its end.
_TERMINAL = {"response.completed", "response.incomplete", "response.failed"}


class _TextDelta(Struct):
    type: Literal["response.output_text.delta"]
    item_id: str
    output_index: int
    delta: str


_decode_text_delta = msgspec.json.Decoder(_TextDelta).decode


class OpenAiResponses(Dialect):
    api: ClassVar[Api] = "openai-responses"
    provider = "openai"
    path = re.compile(r"/responses(?:/compact)?$")
    certain_path = re.compile(r"/(?:v1|openai|codex)/responses(?:/compact)?$")
    stored_path: ClassVar[re.Pattern[str] | None] = re.compile(
        r"/responses/(?!input_tokens$)[^/]+(?:/cancel)?$"
    )
    websocket_request = "response.create"

    def __init__(self) -> None:
        super().__init__()
        # Positions in `parts` of the items that are not done, by output index and by id.
        self._open: dict[int | str, int] = {}
        self._last_is_open = False

    @staticmethod
    def is_request(body: Object) -> bool:
        return "model" in body or "previous_response_id" in body or "id" in as_object(body.get("prompt"))

    @staticmethod
    def is_prewarm(body: Object) -> bool:
        return body.get("generate") is False

    @staticmethod
    def conversation(body: Object) -> list[said.Turn]:
        given = body.get("input")
        asked = turns.texts(given) if isinstance(given, str) else filter(None, map(_turn, as_objects(given)))
        return [*turns.system_prompt(body.get("instructions")), *asked]

    def read_event(self, event: Object) -> None:
        name = as_text(event.get("type"))
        if kind := _DELTAS.get(name):
            self.parts[self._position(event, event.get("item_id"), kind)].add(event.get("delta"))
        elif name in ("response.output_item.added", "response.output_item.done"):
            self._read_item(event, done=name.endswith("done"))
        elif name == "error":
            self.read_error(event if event.get("error") else {"error": event})
        else:
            self.read_error(event)
            self._read_response(as_object(event.get("response")), final=name in _TERMINAL, ending=name)

    def read_text_delta(self, payload: bytes) -> bool:
        try:
            event = _decode_text_delta(payload)
        except ValueError:
            return False
        position = self._open.get(event.item_id)
        if position is None or position != self._open.get(event.output_index):
            return False
        self.parts[position].add(event.delta)
        return True

    def read_whole(self, body: Object) -> None:
        self._read_response(body, final=isinstance(body.get("output"), list), ending="")

    def _read_response(self, response: Object, *, final: bool, ending: str) -> None:
        self.read_error(response)
        self.identify(response.get("model"), response.get("id"))
        if not final:
            return
        self.finished = True
        status = as_text(response.get("status")) or ending.removeprefix("response.")
        if status == "failed":
            self.error = self.error or "the response failed"
        reason = as_text(as_object(response.get("incomplete_details")).get("reason"))
        self.finish_reason = reason or status or None
        self.usage = openai_usage(as_object(response.get("usage")), "input_tokens", "output_tokens")
        # Some services leave `output` empty here, having sent each item already. A compaction's is no reply.
        if (output := as_objects(response.get("output"))) and response.get("object") != "response.compaction":
            self.parts = [_item(item) for item in output]
            self._open, self._last_is_open = {}, False

    def _read_item(self, event: Object, *, done: bool) -> None:
        item = as_object(event.get("item"))
        part = _item(item)
        if not done:
            self._last_is_open = False
        position = self._position(event, item.get("id"), part.kind)
        part.pieces = part.pieces or self.parts[position].pieces
        self.parts[position] = part
        if done:
            for key in _keys(event, item.get("id")):
                del self._open[key]
            self._last_is_open &= position != len(self.parts) - 1

    def _position(self, event: Object, item_id: object, kind: str) -> int:
        """The item that an event is about. One that names no known item continues the last, if it can."""
        keys = _keys(event, item_id)
        position = next((self._open[key] for key in keys if key in self._open), None)
        if position is None:
            if not (self._last_is_open and self.parts[-1].kind == kind):
                self.parts.append(Part(kind))
                self._last_is_open = True
            position = len(self.parts) - 1
        for key in keys:
            self._open[key] = position
        return position


def _keys(event: Object, item_id: object) -> list[int | str]:
    return [key for key in (as_text(item_id) or None, as_count(event.get("output_index"))) if key is not None]


def _item(item: Object) -> Part:
    match item.get("type"):
        case "message":
            words = (
                each.get("text") or each.get("refusal") or each.get("transcript")
                for each in as_objects(item.get("content"))
            )
            return Part(TEXT, as_text(item.get("content")) or "".join(map(as_text, words)))
        case "reasoning":
            return Part(REASONING, turns.text_of(item.get("summary")) + turns.text_of(item.get("content")))
        case "function_call" | "custom_tool_call":
            arguments = as_json(item.get("arguments", item.get("input")))
            return Part(TOOL, arguments, call_id=item.get("call_id"), name=item.get("name"))
        case str(kind) if kind in _BUILT_IN and not _runs_at_the_service(item):
            arguments = as_json(next(filter(None, map(item.get, _ARGUMENTS)), {}))
            return Part(TOOL, arguments, call_id=item.get("call_id"), name=kind.removesuffix("_call"))
    return Part(OTHER)


def _runs_at_the_service(item: Object) -> bool:
    in_container = as_object(item.get("environment")).get("type") == "container_reference"
    return in_container or item.get("execution") == "server"


def _turn(item: Object) -> said.Turn | None:
    if "role" in item and "content" in item:
        return turns.turn(item["role"], item["content"], openai_part)
    if as_text(item.get("type")).endswith("_call_output"):
        return said.Turn("tool", (turns.tool_result(item.get("output"), item.get("call_id")),))
    part = _item(item)
    text = "".join(part.pieces)
    if part.kind == TOOL:
        return said.Turn("assistant", (said.ToolUse(part.name, text, part.id),))
    return said.Turn("assistant", (said.Reasoning(text),)) if part.kind == REASONING and text else None
