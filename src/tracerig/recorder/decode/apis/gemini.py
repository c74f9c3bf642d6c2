"""Gemini's generateContent and streamGenerateContent."""

import re
from typing import Any

from tracerig.model import conversation as said
from tracerig.model.llm import Reply, Usage
from tracerig.recorder.decode import limits
from tracerig.recorder.decode.apis import turns
from tracerig.recorder.decode.apis.base import REASONING, TEXT, TOOL, Dialect, Part, total
from tracerig.recorder.decode.apis.partial_args import PartialArgs
from tracerig.recorder.decode.jsonvalue import Object, as_json, as_object, as_objects, as_repeated, as_text

# Some of Google's clients ask for enums as numbers. Above 5, Vertex AI and the Gemini API number them apart.
_FINISH_REASONS = {1: "STOP", 2: "MAX_TOKENS", 3: "SAFETY", 4: "RECITATION", 5: "OTHER"}
_BLOCK_REASONS = {1: "SAFETY", 2: "OTHER", 3: "BLOCKLIST", 4: "PROHIBITED_CONTENT"}


class Gemini(Dialect):
    api = "gemini"
    operation = "generate_content"
    provider = "gcp.gen_ai"
    path = certain_path = re.compile(r"/(?P<model>[^/:]+):(?:(?P<stream>streamG)|g)enerateContent$")
    sends_bare_json = True

    def __init__(self) -> None:
        super().__init__()
        self._text = Part(TEXT)
        self._reasoning = Part(REASONING)
        self.parts += self._text, self._reasoning
        self._calls: list[tuple[Part, PartialArgs]] = []
        self._streamed_values = 0

    @staticmethod
    def is_request(body: Object) -> bool:
        return True

    @staticmethod
    def conversation(body: Object) -> list[said.Turn]:
        body = _unwrapped(body, "request")
        asked = (
            turns.turn("assistant" if each.get("role") == "model" else "user", _parts(each), _said)
            for each in as_repeated(body.get("contents"))
        )
        return [
            *turns.system_prompt(_parts(_either(body, "systemInstruction", "system_instruction"))),
            *asked,
        ]

    @staticmethod
    def failed_tools(body: Object) -> dict[str, bool]:
        """A response holds `output` or `error`, unless it is the tool's own object."""
        parts = (
            part for each in as_repeated(_unwrapped(body, "request").get("contents")) for part in _parts(each)
        )
        results = (_either(part, "functionResponse", "function_response") for part in parts)
        return {
            as_text(result.get("id") or result.get("name")): bool(response.get("error"))
            for result in results
            if (response := as_object(result.get("response"))).keys() & {"output", "error"}
        }

    def read_event(self, event: Object) -> None:
        self.read_error(event)
        event = _unwrapped(event, "response")
        self.identify(event.get("modelVersion"), event.get("responseId"))
        counts = as_object(event.get("usageMetadata"))
        # promptTokenCount includes cached input, but candidatesTokenCount leaves thoughts out.
        usage = Usage(
            total(counts, "promptTokenCount", "toolUsePromptTokenCount"),
            total(counts, "candidatesTokenCount", "thoughtsTokenCount"),
            cache_read_tokens=total(counts, "cachedContentTokenCount"),
            reasoning_tokens=total(counts, "thoughtsTokenCount"),
        )
        if usage != Usage():
            self.usage = usage
        self._finish(as_object(event.get("promptFeedback")).get("blockReason"), _BLOCK_REASONS)
        for candidate in as_objects(event.get("candidates")):
            if not candidate.get("index"):
                self._finish(candidate.get("finishReason"), _FINISH_REASONS)
                for part in _parts(as_object(candidate.get("content"))):
                    self._read_part(part)

    def read_whole(self, body: Object) -> None:
        self.read_event(body)
        self.finished |= "candidates" in _unwrapped(body, "response")

    def reply(self) -> Reply:
        for part, arguments in self._calls:
            part.default = arguments.as_json()
        return super().reply()

    def _finish(self, reason: Any, names: dict[int, str]) -> None:
        if reason and isinstance(reason, str | int):
            self.end_with(reason if isinstance(reason, str) else names.get(reason, str(reason)))

    def _read_part(self, part: Object) -> None:
        (self._reasoning if part.get("thought") else self._text).add(part.get("text"))
        if call := as_object(part.get("functionCall")):
            # Vertex AI may stream a call, and then names it only in its first piece.
            if call.get("name") or call.get("args") or not self._calls:
                self.parts.append(Part(TOOL, call_id=call.get("id"), name=call.get("name")))
                self._calls.append((self.parts[-1], PartialArgs(as_object(call.get("args")))))
            for piece in as_objects(call.get("partialArgs")):
                self._streamed_values += self._calls[-1][1].add(piece)
                if self._streamed_values > limits.JSON_VALUES:
                    raise limits.Unreadable(
                        f"the tool calls have more values than the limit of {limits.JSON_VALUES:,}"
                    )


def _unwrapped(holder: Object, member: str) -> Object:
    """Code Assist, which Gemini CLI calls after a Google login, puts each message in an envelope."""
    return as_object(holder.get(member)) or holder


def _either(holder: Object, camel_case: str, snake_case: str) -> Object:
    """A request may spell a name both ways."""
    return as_object(holder.get(camel_case) or holder.get(snake_case))


def _parts(content: Object) -> list[Object]:
    return as_repeated(content.get("parts"))


def _said(part: Object) -> said.Part | None:
    if call := _either(part, "functionCall", "function_call"):
        return turns.tool_use(call.get("name"), call.get("args") or {}, call.get("id"))
    if result := _either(part, "functionResponse", "function_response"):
        return turns.tool_result(as_json(result.get("response")), result.get("id"))
    if blob := _either(part, "inlineData", "inline_data"):
        return turns.inline(blob.get("mimeType") or blob.get("mime_type"), blob.get("data"))
    if file := _either(part, "fileData", "file_data"):
        return turns.linked(
            file.get("fileUri") or file.get("file_uri"), file.get("mimeType") or file.get("mime_type")
        )
    return said.Reasoning(as_text(part.get("text"))) if part.get("thought") else turns.text_part(part)
