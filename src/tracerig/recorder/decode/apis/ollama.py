"""Ollama's own API for chat and for plain generation. It streams unless it is told not to."""

import re

from tracerig.model.conversation import Part as Said
from tracerig.model.conversation import Reasoning, Turn
from tracerig.model.llm import Usage
from tracerig.recorder.decode.apis import turns
from tracerig.recorder.decode.apis.base import REASONING, TEXT, TOOL, Dialect, Part, total
from tracerig.recorder.decode.jsonvalue import Object, as_json, as_object, as_objects, as_text


class Ollama(Dialect):
    api = "ollama"
    provider = "ollama"
    framing = "lines"
    path = re.compile(r"/api/(?:chat|generate)$")
    # Many a web application has such a route.
    certain_path = re.compile(r"(?!)")

    def __init__(self) -> None:
        super().__init__()
        self._text, self._reasoning = Part(TEXT), Part(REASONING)
        self.parts += self._text, self._reasoning

    @staticmethod
    def is_request(body: Object) -> bool:
        return isinstance(body.get("model"), str)

    @staticmethod
    def is_prewarm(body: Object) -> bool:
        """That only loads or unloads the model."""
        return not (body.get("messages") or body.get("prompt") or body.get("images"))

    @classmethod
    def operation_of(cls, route: str, body: Object) -> str:
        return "chat" if route.endswith("/chat") else "text_completion"

    @classmethod
    def streams(cls, route: str, body: Object) -> bool:
        return body.get("stream") is not False

    @staticmethod
    def conversation(body: Object) -> list[Turn]:
        prompt = (
            [{"role": "user", "content": body["prompt"], "images": body.get("images")}]
            if "prompt" in body
            else []
        )
        return [
            *turns.system_prompt(body.get("system")),
            *map(_turn, as_objects(body.get("messages")) + prompt),
        ]

    def read_event(self, event: Object) -> None:
        self.read_error(event)
        self.identify(event.get("model"), None)
        message = as_object(event.get("message"))
        self._text.add(message.get("content") or event.get("response"))
        self._reasoning.add(message.get("thinking") or event.get("thinking"))
        for call in as_objects(message.get("tool_calls")):
            function = as_object(call.get("function"))
            arguments = as_json(function.get("arguments"))
            self.parts.append(Part(TOOL, arguments, call_id=call.get("id"), name=function.get("name")))
        if event.get("done") is True:
            self.finished, self.finish_reason = True, as_text(event.get("done_reason")) or None
            self.usage = Usage(total(event, "prompt_eval_count"), total(event, "eval_count"))

    def read_whole(self, body: Object) -> None:
        self.read_event(body)


def _turn(message: Object) -> Turn:
    if message.get("role") == "tool":
        return Turn("tool", (turns.tool_result(message.get("content"), message.get("tool_call_id")),))
    more: list[Said] = [Reasoning(thought)] if (thought := as_text(message.get("thinking"))) else []
    images = message.get("images")
    more += (turns.inline(None, image) for image in (images if isinstance(images, list) else ()))
    for call in as_objects(message.get("tool_calls")):
        function = as_object(call.get("function"))
        more.append(turns.tool_use(function.get("name"), function.get("arguments"), call.get("id")))
    return turns.turn(message.get("role"), message.get("content"), more=more)
