"""Amazon Bedrock's Converse and ConverseStream."""

import re

from tracerig.model import conversation as said
from tracerig.model.llm import Usage
from tracerig.recorder.decode.apis import turns
from tracerig.recorder.decode.apis.base import OTHER, REASONING, TEXT, TOOL, Dialect, Part, total
from tracerig.recorder.decode.jsonvalue import Object, as_count, as_json, as_object, as_objects, as_text

# Nova's own API has the second of each.
_READ = ("cacheReadInputTokens", "cacheReadInputTokenCount")
_WRITTEN = ("cacheWriteInputTokens", "cacheWriteInputTokenCount")


class BedrockConverse(Dialect):
    api = "bedrock-converse"
    provider = "aws.bedrock"
    framing = "aws"
    path = certain_path = re.compile(r"/model/(?P<model>.{1,2048})/converse(?P<stream>-stream)?$")

    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[tuple[int | None, str], Part] = {}

    @staticmethod
    def is_request(body: Object) -> bool:
        return True

    @staticmethod
    def conversation(body: Object) -> list[said.Turn]:
        return turns.chat(body, _said)

    @staticmethod
    def failed_tools(body: Object) -> dict[str, bool]:
        results = filter(None, (as_object(block.get("toolResult")) for block in turns.blocks(body)))
        return {as_text(result.get("toolUseId")): result.get("status") == "error" for result in results}

    def read_event(self, event: Object) -> None:
        """An event is an object with one member, which is named for its type."""
        self.read_error(event)
        if delta := as_object(event.get("contentBlockDelta")):
            piece = _block(as_object(delta.get("delta")))
            block = self._opened((as_count(delta.get("contentBlockIndex")), piece.kind), piece)
            if block is not piece:
                block.pieces += piece.pieces
        elif start := as_object(event.get("contentBlockStart")):
            self._opened(
                (as_count(start.get("contentBlockIndex")), TOOL), _block(as_object(start.get("start")))
            )
        elif "messageStop" in event:
            self._end(as_object(event["messageStop"]))
        self._count(as_object(as_object(event.get("metadata")).get("usage")))

    def read_whole(self, body: Object) -> None:
        self.read_error(body)
        if "output" in body:
            self.parts += map(
                _block, as_objects(as_object(as_object(body["output"]).get("message")).get("content"))
            )
            self._end(body)
            self._count(as_object(body.get("usage")))

    def _opened(self, key: tuple[int | None, str], block: Part) -> Part:
        if key not in self._blocks:
            self._blocks[key] = block
            self.parts.append(block)
        return self._blocks[key]

    def _end(self, holder: Object) -> None:
        self.finish_reason = as_text(holder.get("stopReason")) or None
        self.finished = True

    def _count(self, counts: Object) -> None:
        if counts:
            read, written = (
                next((name for name in names if name in counts), "") for names in (_READ, _WRITTEN)
            )
            given = total(counts, "inputTokens", read, written)
            self.usage = Usage(
                given, total(counts, "outputTokens"), total(counts, read), total(counts, written)
            )


def _block(block: Object) -> Part:
    """A whole block, its start or a piece of it."""
    if "toolUse" in block:
        use = as_object(block["toolUse"])
        kind = OTHER if use.get("type") == "server_tool_use" else TOOL
        tool = Part(kind, as_json(use.get("input")), call_id=use.get("toolUseId"), name=use.get("name"))
        tool.default = "{}"
        return tool
    if thought := as_object(block.get("reasoningContent")):
        return Part(REASONING, (as_object(thought.get("reasoningText")) or thought).get("text"))
    return Part(
        TEXT, block.get("text") or turns.text_of(as_object(block.get("citationsContent")).get("content"))
    )


def _said(block: Object) -> said.Part | None:
    if use := as_object(block.get("toolUse")):
        return turns.tool_use(use.get("name"), use.get("input"), use.get("toolUseId"))
    if result := as_object(block.get("toolResult")):
        content = [
            {"text": as_json(each["json"])} if "json" in each else each
            for each in as_objects(result.get("content"))
        ]
        return turns.tool_result(content, result.get("toolUseId"))
    if thought := as_object(as_object(block.get("reasoningContent")).get("reasoningText")):
        return said.Reasoning(as_text(thought.get("text")))
    for kind in ("image", "video", "audio", "document"):
        if media := as_object(block.get(kind)):
            source = as_object(media.get("source"))
            media_type = f"{'application' if kind == 'document' else kind}/{as_text(media.get('format'))}"
            if "bytes" in source:
                return turns.inline(media_type, source["bytes"])
            return turns.linked(as_object(source.get("s3Location")).get("uri"), media_type)
    return turns.text_part(block)
