"""OpenAI's legacy completions, and Mistral's fill-in-the-middle. Their replies differ little from chat's."""

import re

from tracerig.model.conversation import Turn
from tracerig.recorder.decode.apis import turns
from tracerig.recorder.decode.apis.openai_chat import OpenAiChat
from tracerig.recorder.decode.jsonvalue import Object


class OpenAiCompletions(OpenAiChat):
    api = "openai-completions"
    operation = "text_completion"
    path = re.compile(r"(?:/(?:deployments|engines)/(?P<model>[^/]+))?/completions$")
    certain_path = re.compile(r"/v1/completions$")

    @staticmethod
    def is_request(body: Object) -> bool:
        return "prompt" in body

    @staticmethod
    def conversation(body: Object) -> list[Turn]:
        return turns.texts(body.get("prompt"))
