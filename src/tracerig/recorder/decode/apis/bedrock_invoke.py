"""Amazon Bedrock's InvokeModel, which carries each model maker's own JSON."""

import base64
import re

from msgspec.structs import replace

from tracerig.model.conversation import Turn
from tracerig.model.llm import Reply, Usage
from tracerig.recorder.decode import jsonvalue
from tracerig.recorder.decode.apis import turns
from tracerig.recorder.decode.apis.anthropic_messages import AnthropicMessages
from tracerig.recorder.decode.apis.base import TEXT, Dialect, Part, total
from tracerig.recorder.decode.apis.bedrock_converse import BedrockConverse
from tracerig.recorder.decode.apis.cohere import Cohere
from tracerig.recorder.decode.apis.openai_chat import OpenAiChat
from tracerig.recorder.decode.events import Headers
from tracerig.recorder.decode.jsonvalue import Object, as_object, as_objects, as_text

# A member by which a reply or its first event is known. Any other is one of the makers' plain texts.
_SIGNS: dict[str, type[Dialect]] = {
    "choices": OpenAiChat,
    **dict.fromkeys(("output", "messageStart", "contentBlockDelta"), BedrockConverse),
    **dict.fromkeys(("generation_id", "event_type"), Cohere),
    "type": AnthropicMessages,
}
_MAKES_NO_TEXT = re.compile("image|canvas|stability|rerank|reel")


class BedrockInvoke(Dialect):
    api = "bedrock-invoke"
    provider = "aws.bedrock"
    framing = "aws"
    path = certain_path = re.compile(r"/model/(?P<model>.{1,2048})/invoke(?P<stream>-with-response-stream)?$")

    def __init__(self) -> None:
        super().__init__()
        self._inner: Dialect | None = None
        self._text = Part(TEXT)
        self.parts.append(self._text)

    @classmethod
    def takes(cls, route: str) -> bool:
        match = cls.path.search(route)
        return match is not None and ("embed" in match["model"] or not _MAKES_NO_TEXT.search(match["model"]))

    @staticmethod
    def is_request(body: Object) -> bool:
        return True

    @classmethod
    def operation_of(cls, route: str, body: Object) -> str:
        if "embed" in (cls.request_model(route, body) or ""):
            return "embeddings"
        return "chat" if "messages" in body or "message" in body else "text_completion"

    failed_tools = staticmethod(AnthropicMessages.failed_tools)

    @staticmethod
    def conversation(body: Object) -> list[Turn]:
        if "anthropic_version" in body and "messages" in body:
            return AnthropicMessages.conversation(body)
        if "message" in body:
            return Cohere.conversation(body)
        if messages := as_objects(body.get("messages")):
            blocks = as_objects(messages[0].get("content"))
            is_nova = bool(blocks) and "type" not in blocks[0]
            return (BedrockConverse if is_nova else OpenAiChat).conversation(body)
        return turns.texts(body.get("prompt") or body.get("inputText") or body.get("texts"))

    def read_head(self, headers: Headers) -> None:
        counts = {name: int(value) for name, value in headers if value.isdecimal() and len(value) < 16}
        self._count(counts, "x-amzn-bedrock-input-token-count", "x-amzn-bedrock-output-token-count")

    def read_event(self, event: Object) -> None:
        self.read_error(event)
        try:
            inner = as_object(
                jsonvalue.parse(base64.b64decode(as_text(as_object(event.get("chunk")).get("bytes"))))
            )
        except (ValueError, jsonvalue.NotJson):
            return
        self._read(inner, whole=False)
        if metrics := as_object(inner.get("amazon-bedrock-invocationMetrics")):
            self._count(metrics, "inputTokenCount", "outputTokenCount")
            self.finished = True

    def read_whole(self, body: Object) -> None:
        self._read(body, whole=True)

    def reply(self) -> Reply:
        reply = self._inner.reply() if self._inner else super().reply()
        return reply if reply.usage != Usage() else replace(reply, usage=self.usage)

    def _read(self, message: Object, *, whole: bool) -> None:
        kind = next((_SIGNS[sign] for sign in _SIGNS if sign in message), None)
        if inner := self._inner or (kind and "completion" not in message and kind()):
            self._inner = inner
            inner.read_whole(message) if whole else inner.take_event(message)
            self.model, self.id, self.finish_reason = inner.model, inner.id, inner.finish_reason
            self.finished, self.error = self.finished or inner.finished, self.error or inner.error
        else:
            self._read_plain(message, whole=whole)

    def _read_plain(self, message: Object, *, whole: bool) -> None:
        """Llama, Mistral, Titan, older Claude and Command models, and embeddings."""
        listed = message.get("outputs") or message.get("results") or message.get("generations")
        first = message | next(iter(as_objects(listed)), {})
        names = [name for name in ("generation", "completion", "outputText", "text") if name in first]
        self._text.add(first[names[0]] if names else None)
        reason = first.get("stop_reason") or first.get("completionReason") or first.get("finish_reason")
        self.finish_reason = as_text(reason) or self.finish_reason
        self.finished |= bool(self.finish_reason) or (
            whole and bool(names or {"embedding", "embeddings"} & first.keys())
        )
        if whole and self.usage == Usage():
            self._count(first, "prompt_token_count", "generation_token_count")
            self._count(first, "inputTextTokenCount", "tokenCount")

    def _count(self, counts: Object, read: str, written: str) -> None:
        if read in counts:
            self.usage = Usage(total(counts, read), total(counts, written))
