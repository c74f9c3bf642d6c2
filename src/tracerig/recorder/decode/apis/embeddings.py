"""Embeddings. A call holds the texts and their tokens; the vectors are only in the rows."""

import re
from typing import ClassVar

from tracerig.model.conversation import Turn
from tracerig.model.llm import Api, Usage
from tracerig.recorder.decode.apis import turns
from tracerig.recorder.decode.apis.base import Dialect, total
from tracerig.recorder.decode.apis.cohere import cohere_usage
from tracerig.recorder.decode.jsonvalue import Object, as_object, as_objects

_INPUTS = ("input", "texts", "prompt", "inputs")
_VECTORS = ("data", "embedding", "embeddings")


class OpenAiEmbeddings(Dialect):
    api: ClassVar[Api] = "openai-embeddings"
    operation = "embeddings"
    provider = "openai"
    path = re.compile(r"(?:/deployments/(?P<model>[^/]+))?/embeddings$")
    certain_path = re.compile(r"/v1/embeddings$")
    # A batch has millions of numbers, which are not worth building.
    unread = _VECTORS

    @staticmethod
    def is_request(body: Object) -> bool:
        return any(name in body for name in _INPUTS)

    @staticmethod
    def conversation(body: Object) -> list[Turn]:
        return turns.texts(next((body[name] for name in _INPUTS if name in body), None))

    def read_event(self, event: Object) -> None:
        self.read_whole(event)

    def read_whole(self, body: Object) -> None:
        self.read_error(body)
        self.identify(body.get("model"), body.get("id"))
        self.finished = any(name in body for name in _VECTORS)
        self.usage = Usage(self.tokens(body))

    @staticmethod
    def tokens(body: Object) -> int | None:
        counts = as_object(body.get("usage"))
        return total(counts, "prompt_tokens" if "prompt_tokens" in counts else "total_tokens")


class OllamaEmbeddings(OpenAiEmbeddings):
    api = "ollama-embeddings"
    provider = "ollama"
    path = certain_path = re.compile(r"/api/embed(?:dings)?$")

    @staticmethod
    def tokens(body: Object) -> int | None:
        return total(body, "prompt_eval_count") or OpenAiEmbeddings.tokens(body)


class CohereEmbeddings(OpenAiEmbeddings):
    api = "cohere-embeddings"
    provider = "cohere"
    path = certain_path = re.compile(r"/v[12]/embed$")

    @staticmethod
    def tokens(body: Object) -> int | None:
        return cohere_usage(as_object(body.get("meta"))).input_tokens


class GeminiEmbeddings(OpenAiEmbeddings):
    api = "gemini-embeddings"
    provider = "gcp.gen_ai"
    path = certain_path = re.compile(r"/(?P<model>[^/:]+):(?:embedContent|batchEmbedContents)$")

    @staticmethod
    def is_request(body: Object) -> bool:
        return True

    @staticmethod
    def conversation(body: Object) -> list[Turn]:
        requests = as_objects(body.get("requests")) or [body]
        return [turns.turn("user", as_object(each.get("content")).get("parts")) for each in requests]

    @staticmethod
    def tokens(body: Object) -> int | None:
        return total(as_object(body.get("usageMetadata")), "promptTokenCount")
