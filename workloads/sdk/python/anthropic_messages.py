"""A scenario through Anthropic's SDK."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from anthropic import Anthropic, AsyncAnthropic
from scenario import TOOL, TOOL_SCHEMA, Answer, Call, Client, Forecast, play

MAX_TOKENS = 4096


class Messages(Client):
    @cached_property
    def api(self) -> Any:
        return Anthropic(base_url=self.url, max_retries=self.scenario.retries).messages

    @cached_property
    def async_api(self) -> Any:
        return AsyncAnthropic(base_url=self.url, max_retries=self.scenario.retries).messages

    def add_parts(self, texts: Sequence[str], png_in_base64: str | None) -> None:
        parts: list[Any] = [{"type": "text", "text": text} for text in texts]
        if png_in_base64:
            source = {"type": "base64", "media_type": "image/png", "data": png_in_base64}
            parts.append({"type": "image", "source": source})
        self.messages.append({"role": "user", "content": parts})

    def add_results(self, results: Sequence[tuple[Call, str]]) -> None:
        blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in results]
        self.messages.append({"role": "user", "content": blocks})

    def whole(self) -> Answer:
        return self._keep_message(self.api.create(**self._request()))

    def stream(self) -> Answer:
        blocks, pieces = [], 0
        with self.api.create(**self._request(), stream=True) as events:
            for event in events:
                if event.type == "content_block_start":
                    blocks.append(event.content_block.to_dict())
                elif event.type == "content_block_delta":
                    # A delta's one field has the name of the block's field that it extends.
                    for name, piece in event.delta.model_dump(exclude={"type"}, exclude_none=True).items():
                        blocks[-1][name] = blocks[-1].get(name, "") + piece
                    pieces += event.delta.type == "text_delta"
                elif event.type == "content_block_stop" and "partial_json" in blocks[-1]:
                    blocks[-1]["input"] = json.loads(blocks[-1].pop("partial_json") or "{}")
                if pieces == self.scenario.leave_after:
                    break
        return self._keep(blocks)

    def helper(self) -> Answer:
        with self.api.stream(**self._request()) as stream:
            return self._keep_message(stream.get_final_message())

    def structured(self) -> Answer:
        return self._keep_message(self.api.parse(**self._request(), output_format=Forecast))

    async def alone(self, prompt: str, *, stream: bool) -> str:
        request = self._request() | {"messages": [{"role": "user", "content": prompt}]}
        if not stream:
            return (await self.async_api.create(**request)).content[0].text
        events = await self.async_api.create(**request, stream=True)
        return "".join([event.delta.text async for event in events if event.type == "content_block_delta"])

    def _request(self) -> dict[str, Any]:
        request = {"model": self.model, "max_tokens": MAX_TOKENS, "messages": [*self.messages]}
        if self.scenario.system:
            request["system"] = self.scenario.system
        if self.scenario.tools:
            request["tools"] = [TOOL | {"input_schema": TOOL_SCHEMA}]
        if self.scenario.reasoning:
            request["thinking"] = {"type": "enabled", "budget_tokens": MAX_TOKENS // 2}
        return request

    def _keep_message(self, message: Any) -> Answer:
        return self._keep(
            [block.model_dump(exclude={"parsed_output"}, exclude_none=True) for block in message.content]
        )

    def _keep(self, blocks: list[dict[str, Any]]) -> Answer:
        self.messages.append({"role": "assistant", "content": blocks})
        calls = [Call(block["id"], block["input"]) for block in blocks if block["type"] == "tool_use"]
        return Answer("".join(block.get("text", "") for block in blocks), calls)


if __name__ == "__main__":
    play(Messages)
