"""Gemini's Interactions API. A reply is a list of steps, which early versions called `outputs`."""

import re

from tracerig.model import conversation as said
from tracerig.model.llm import Usage
from tracerig.recorder.decode.apis import turns
from tracerig.recorder.decode.apis.base import OTHER, REASONING, TEXT, TOOL, Dialect, Part, total
from tracerig.recorder.decode.jsonvalue import (
    Object,
    as_count,
    as_json,
    as_object,
    as_objects,
    as_repeated,
    as_text,
)

_ROLES = {"user_input": "user", "model_output": "assistant", "system_input": "system", "model": "assistant"}
_MEDIA = ("image", "audio", "video", "document")


class GeminiInteractions(Dialect):
    api = "gemini-interactions"
    operation = "generate_content"
    provider = "gcp.gen_ai"
    path = re.compile(r"/interactions$")
    certain_path = re.compile(r"/v1(?:alpha|beta)\d*/interactions$")
    stored_path = re.compile(r"/v1\w*/(?:.*/)?interactions/[^/]+(?:/cancel)?$")

    def __init__(self) -> None:
        super().__init__()
        self._steps: dict[int | None, Part] = {}

    @staticmethod
    def is_request(body: Object) -> bool:
        return "input" in body and ("model" in body or "agent" in body)

    @classmethod
    def request_model(cls, path: str, body: Object) -> str | None:
        return as_text(body.get("model") or body.get("agent")) or None

    @staticmethod
    def conversation(body: Object) -> list[said.Turn]:
        given = body.get("input")
        steps = as_repeated(given)
        if all(step.get("type") in ("text", *_MEDIA) for step in steps):
            asked = [turns.turn("user", steps or given, _said)]
        else:
            asked = [found for step in steps if (found := _turn(step))]
        return [*turns.system_prompt(body.get("system_instruction")), *asked]

    def read_event(self, event: Object) -> None:
        self.read_error(event)
        index = as_count(event.get("index"))
        if step := as_object(event.get("step") or event.get("content")):
            self._open(index, _step(step))
        elif delta := as_object(event.get("delta")):
            self._read_delta(index, delta)
        elif interaction := as_object(event.get("interaction")):
            self._read(interaction, final=as_text(event.get("event_type")).startswith("interaction.complete"))

    def read_whole(self, body: Object) -> None:
        self.read_error(body)
        self._read(body, final="status" in body)

    def _open(self, index: int | None, step: Part) -> Part:
        self._steps[index] = step
        self.parts.append(step)
        return step

    def _read_delta(self, index: int | None, delta: Object) -> None:
        if delta.get("type") == "function_call":
            self._open(index, _step(delta))
        elif delta.get("type") in ("text", "thought_summary", "arguments_delta"):
            step = self._steps.get(index) or self._open(index, Part(TEXT if "text" in delta else OTHER))
            step.add(
                delta.get("text") or delta.get("arguments") or as_object(delta.get("content")).get("text")
            )

    def _read(self, interaction: Object, *, final: bool) -> None:
        self.identify(interaction.get("model"), interaction.get("id"))
        if not final:
            return
        if steps := as_objects(interaction.get("steps") or interaction.get("outputs")):
            # A stored one has the whole conversation.
            inputs = [
                at for at, step in enumerate(steps) if step.get("type") in ("user_input", "function_result")
            ]
            self.parts = [_step(step) for step in steps[inputs[-1] + 1 if inputs else 0 :]]
        for error in as_objects(interaction.get("errors")):
            self.read_error({"error": error})
        status = as_text(interaction.get("status"))
        self.end_with(status, failed=status == "failed")
        counts = as_object(interaction.get("usage"))
        self.usage = Usage(
            total(counts, "total_input_tokens", "total_tool_use_tokens"),
            total(counts, "total_output_tokens", "total_thought_tokens"),
            cache_read_tokens=total(counts, "total_cached_tokens"),
            reasoning_tokens=total(counts, "total_thought_tokens"),
        )


def _step(step: Object) -> Part:
    match step.get("type"):
        case "model_output" | "text":
            return Part(TEXT, step.get("text") or turns.text_of(step.get("content")))
        case "thought":
            return Part(REASONING, turns.text_of(step.get("summary")))
        case "function_call" if step.get("name"):
            tool = Part(TOOL, call_id=step.get("id"), name=step.get("name"))
            tool.default = as_json(step.get("arguments"))
            return tool
    return Part(OTHER)


def _turn(step: Object) -> said.Turn | None:
    if role := as_text(step.get("role")) or _ROLES.get(as_text(step.get("type"))):
        return turns.turn(_ROLES.get(role, role), step.get("content"), _said)
    part = _said(step)
    role = "tool" if isinstance(part, said.ToolResult) else "assistant"
    return said.Turn(role, (part,)) if part else None


def _said(part: Object) -> said.Part | None:
    match part.get("type"):
        case "function_call":
            return turns.tool_use(part.get("name"), part.get("arguments"), part.get("id"))
        case "function_result":
            result = part.get("result")
            return turns.tool_result(
                as_json(result) if isinstance(result, dict) else result, part.get("call_id")
            )
        case "thought":
            return said.Reasoning(turns.text_of(part.get("summary")))
        case kind if kind in _MEDIA:
            mime = part.get("mime_type")
            return turns.inline(mime, part["data"]) if "data" in part else turns.linked(part.get("uri"), mime)
    return turns.text_part(part)
