"""A scenario through OpenAI's SDK, on Responses."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from openai import AsyncOpenAI, OpenAI, OpenAIError
from scenario import TOOL, TOOL_SCHEMA, Answer, Call, Client, Forecast, play

TEXT_DELTA = "response.output_text.delta"


class Responses(Client):
    @cached_property
    def api(self) -> Any:
        return OpenAI(base_url=self.url, max_retries=self.scenario.retries).responses

    @cached_property
    def async_api(self) -> Any:
        return AsyncOpenAI(base_url=self.url, max_retries=self.scenario.retries).responses

    def add_parts(self, texts: Sequence[str], png_in_base64: str | None) -> None:
        parts = [{"type": "input_text", "text": text} for text in texts]
        if png_in_base64:
            url = f"data:image/png;base64,{png_in_base64}"
            parts.append({"type": "input_image", "image_url": url, "detail": "auto"})
        self.messages.append({"role": "user", "content": parts})

    def add_results(self, results: Sequence[tuple[Call, str]]) -> None:
        for call, text in results:
            self.messages.append({"type": "function_call_output", "call_id": call.id, "output": text})

    def whole(self) -> Answer:
        return self._keep(self.api.create(**self._request()))

    def stream(self) -> Answer:
        pieces, response = [], None
        with self.api.create(**self._request(), stream=True) as events:
            for event in events:
                response = getattr(event, "response", response)
                if event.type == TEXT_DELTA:
                    pieces.append(event.delta)
                if len(pieces) == self.scenario.leave_after:
                    return Answer("".join(pieces))
        return self._keep(response)

    def helper(self) -> Answer:
        with self.api.stream(**self._request()) as stream:
            return self._keep(stream.get_final_response())

    def structured(self) -> Answer:
        return self._keep(self.api.parse(**self._request(), text_format=Forecast))

    async def alone(self, prompt: str, *, stream: bool) -> str:
        if not stream:
            return (await self.async_api.create(model=self.model, input=prompt)).output_text
        events = await self.async_api.create(model=self.model, input=prompt, stream=True)
        return "".join([event.delta async for event in events if event.type == TEXT_DELTA])

    def _request(self) -> dict[str, Any]:
        request = {"model": self.model, "input": [*self.messages]}
        if self.scenario.system:
            request["instructions"] = self.scenario.system
        if self.scenario.tools:
            request["tools"] = [{"type": "function", "parameters": TOOL_SCHEMA, "strict": False} | TOOL]
        if self.scenario.reasoning:
            request["reasoning"] = {"effort": "low", "summary": "auto"}
        return request

    def _keep(self, response: Any) -> Answer:
        # The SDK hands over a failed response like any other.
        if response.status != "completed":
            raise OpenAIError(f"the response is {response.status}: {response.error}")
        self.messages += response.output
        calls = [item for item in response.output if item.type == "function_call"]
        return Answer(
            response.output_text, [Call(each.call_id, json.loads(each.arguments)) for each in calls]
        )


if __name__ == "__main__":
    play(Responses)
