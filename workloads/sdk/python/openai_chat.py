"""A scenario through OpenAI's SDK, on Chat Completions."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from openai import AsyncOpenAI, OpenAI
from scenario import TOOL, TOOL_SCHEMA, Answer, Call, Client, Forecast, play

WITH_USAGE = {"stream_options": {"include_usage": True}}


class Chat(Client):
    @cached_property
    def api(self) -> Any:
        return OpenAI(base_url=self.url, max_retries=self.scenario.retries).chat.completions

    @cached_property
    def async_api(self) -> Any:
        return AsyncOpenAI(base_url=self.url, max_retries=self.scenario.retries).chat.completions

    def add_parts(self, texts: Sequence[str], png_in_base64: str | None) -> None:
        parts: list[Any] = [{"type": "text", "text": text} for text in texts]
        if png_in_base64:
            parts.append(
                {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png_in_base64}"}}
            )
        self.messages.append({"role": "user", "content": parts})

    def add_results(self, results: Sequence[tuple[Call, str]]) -> None:
        self.messages += [
            {"role": "tool", "tool_call_id": call.id, "content": text} for call, text in results
        ]

    def whole(self) -> Answer:
        return self._keep_completion(self.api.create(**self._request()))

    def stream(self) -> Answer:
        pieces, calls = [], {}
        with self.api.create(**self._request(), stream=True, **WITH_USAGE) as chunks:
            for delta in (choice.delta for chunk in chunks for choice in chunk.choices):
                for call in delta.tool_calls or ():
                    calls.setdefault(call.index, [call.id, ""])[1] += call.function.arguments
                pieces += filter(None, [delta.content])
                if len(pieces) == self.scenario.leave_after:
                    break
        return self._keep("".join(pieces) or None, [*calls.values()])

    def helper(self) -> Answer:
        with self.api.stream(**self._request(), **WITH_USAGE) as stream:
            return self._keep_completion(stream.get_final_completion())

    def structured(self) -> Answer:
        return self._keep_completion(self.api.parse(**self._request(), response_format=Forecast))

    async def alone(self, prompt: str, *, stream: bool) -> str:
        request = {"model": self.model, "messages": [{"role": "user", "content": prompt}]}
        if not stream:
            return (await self.async_api.create(**request)).choices[0].message.content
        chunks = await self.async_api.create(**request, stream=True, **WITH_USAGE)
        return "".join([choice.delta.content or "" async for chunk in chunks for choice in chunk.choices])

    def _request(self) -> dict[str, Any]:
        system = [{"role": "system", "content": self.scenario.system}] if self.scenario.system else []
        request = {"model": self.model, "messages": [*system, *self.messages]}
        if self.scenario.tools:
            request["tools"] = [{"type": "function", "function": TOOL | {"parameters": TOOL_SCHEMA}}]
        if self.scenario.reasoning:
            request["reasoning_effort"] = "low"
        return request

    def _keep_completion(self, completion: Any) -> Answer:
        message = completion.choices[0].message
        return self._keep(
            message.content, [(each.id, each.function.arguments) for each in message.tool_calls or ()]
        )

    def _keep(self, text: str | None, calls: Sequence[Any]) -> Answer:
        sent = [
            {"id": call_id, "type": "function", "function": {"name": TOOL["name"], "arguments": arguments}}
            for call_id, arguments in calls
        ]
        self.messages.append({"role": "assistant", "content": text} | ({"tool_calls": sent} if sent else {}))
        return Answer(text or "", [Call(call_id, json.loads(arguments)) for call_id, arguments in calls])


if __name__ == "__main__":
    play(Chat)
