"""Answers to the requests that agents make besides their LLM calls."""

import re
from collections.abc import Callable

from tracerig.provider.apis import openai_chat
from tracerig.provider.apis.base import Json
from tracerig.provider.exchange import Request
from tracerig.provider.websocket import is_upgrade

_MODEL = "tracerig-model"
_MODELS = re.compile(r"/models(?:/(?P<name>[^/:]+))?$")
_BYTES_PER_TOKEN = 4


def side_answer(request: Request, *, faithful: bool) -> tuple[int, Json]:
    path, reading = request.path, request.method in ("GET", "HEAD")
    tokens = len(request.body) // _BYTES_PER_TOKEN
    if is_upgrade(request):
        return 426, openai_chat.error(426, "WebSocket is turned off. Use POST.")
    if reading and (asked := _MODELS.search(path)) and (faithful or not asked["name"]):
        model, listing = (_vendors_shapes(request) if faithful else _openai)(asked["name"] or _MODEL)
        return 200, model if asked["name"] else listing
    if reading and path.endswith("/api/hello"):
        return 200, {"message": "hello"}
    if request.method == "POST" and path.endswith("/count_tokens"):
        return 200, {"input_tokens": tokens}
    if request.method == "POST" and path.endswith("/input_tokens"):
        return 200, {"object": "response.input_tokens", "input_tokens": tokens}
    if request.method == "POST" and path.endswith(":countTokens"):
        return 200, {"totalTokens": tokens}
    return 404, openai_chat.error(400, "The provider has nothing at this method and path.")


def _vendors_shapes(request: Request) -> Callable[[str], tuple[Json, Json]]:
    """What makes a model's entry, and a list that holds it, for the vendor that the client expects."""
    if "anthropic-version" in request.headers:
        return _anthropic
    is_google = "x-goog-api-key" in request.headers or re.search(r"[?&]key=", request.target)
    return _gemini if is_google else _openai


def _openai(name: str) -> tuple[Json, Json]:
    model = {"id": name, "object": "model", "created": 0, "owned_by": "tracerig"}
    return model, {"object": "list", "data": [model], "has_more": False}


def _anthropic(name: str) -> tuple[Json, Json]:
    model = {
        "type": "model",
        "id": name,
        "display_name": name,
        "created_at": "1970-01-01T00:00:00Z",
        "lifecycle": "active",
    }
    return model, {"data": [model], "has_more": False, "first_id": name, "last_id": name}


def _gemini(name: str) -> tuple[Json, Json]:
    methods = ["generateContent", "countTokens"]
    model = {"name": f"models/{name}", "displayName": name, "supportedGenerationMethods": methods}
    return model, {"models": [model]}
