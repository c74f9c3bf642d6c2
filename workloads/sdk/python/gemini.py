"""A scenario through Google's Gen AI SDK, on generateContent."""

import base64
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from google import genai
from google.genai import types
from scenario import TOOL, TOOL_SCHEMA, Answer, Call, Client, Forecast, play


class Gemini(Client):
    @cached_property
    def sdk(self) -> genai.Client:
        retries = types.HttpRetryOptions(attempts=1 + self.scenario.retries, initial_delay=0.01, jitter=0.01)
        # With Vertex AI off, the SDK looks for no Google Cloud credentials.
        return genai.Client(vertexai=False, http_options={"base_url": self.url, "retry_options": retries})

    def add_text(self, role: str, text: str) -> None:
        self._add("model" if role == "assistant" else role, [types.Part(text=text)])

    def add_parts(self, texts: Sequence[str], png_in_base64: str | None) -> None:
        parts = [types.Part(text=text) for text in texts]
        if png_in_base64:
            parts.append(types.Part.from_bytes(data=base64.b64decode(png_in_base64), mime_type="image/png"))
        self._add("user", parts)

    def add_results(self, results: Sequence[tuple[Call, str]]) -> None:
        answers = [
            {"id": call.id, "name": TOOL["name"], "response": {"output": text}} for call, text in results
        ]
        self._add("user", [types.Part(function_response=answer) for answer in answers])

    def whole(self) -> Answer:
        return self._keep([self.sdk.models.generate_content(**self._request())])

    def stream(self) -> Answer:
        return self._keep(self.sdk.models.generate_content_stream(**self._request()))

    def helper(self) -> Answer:
        """This SDK's helper is a chat, which keeps the history."""
        *history, last = self.messages
        chat = self.sdk.chats.create(model=self.model, config=self._request()["config"], history=history)
        return self._keep(chat.send_message_stream(last.parts))

    def structured(self) -> Answer:
        request = self._request(response_mime_type="application/json", response_schema=Forecast)
        response = self.sdk.models.generate_content(**request)
        if response.parsed is None:
            raise ValueError(f"the reply does not fit the schema: {response.text}")
        return self._keep([response])

    async def alone(self, prompt: str, *, stream: bool) -> str:
        models = self.sdk.aio.models
        if not stream:
            return (await models.generate_content(model=self.model, contents=prompt)).text
        chunks = await models.generate_content_stream(model=self.model, contents=prompt)
        return "".join([chunk.text or "" async for chunk in chunks])

    def _add(self, role: str, parts: list[types.Part]) -> None:
        self.messages.append(types.Content(role=role, parts=parts))

    def _request(self, **config: Any) -> dict[str, Any]:
        if self.scenario.system:
            config["system_instruction"] = self.scenario.system
        if self.scenario.tools:
            config["tools"] = [{"function_declarations": [TOOL | {"parameters_json_schema": TOOL_SCHEMA}]}]
        if self.scenario.reasoning:
            config["thinking_config"] = {"include_thoughts": True}
        return {
            "model": self.model,
            "contents": [*self.messages],
            "config": types.GenerateContentConfig(**config),
        }

    def _keep(self, chunks: Iterable[types.GenerateContentResponse]) -> Answer:
        parts: list[types.Part] = []
        for chunk in chunks:
            parts += chunk.parts or ()
            if len(parts) == self.scenario.leave_after:
                break
        text = "".join(part.text or "" for part in parts if not part.thought)
        calls = [part for part in parts if part.function_call]
        self._add("model", [*([types.Part(text=text)] if text else []), *calls])
        return Answer(text, [Call(part.function_call.id, part.function_call.args) for part in calls])


if __name__ == "__main__":
    play(Gemini)
