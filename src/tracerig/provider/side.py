"""Answers to the requests that agents make besides their LLM calls."""

from tracerig.provider.apis import openai_chat
from tracerig.provider.apis.base import Json
from tracerig.provider.exchange import Request
from tracerig.provider.websocket import is_upgrade

_MODEL = {"id": "tracerig-model", "object": "model", "created": 0, "owned_by": "tracerig"}
_BYTES_PER_TOKEN = 4


def side_answer(request: Request) -> tuple[int, Json]:
    path, reading = request.path, request.method in ("GET", "HEAD")
    if is_upgrade(request):
        return 426, openai_chat.error(426, "WebSocket is turned off. Use POST.")
    if reading and path.endswith("/models"):
        return 200, {"object": "list", "data": [_MODEL], "has_more": False}
    if reading and path.endswith("/api/hello"):
        return 200, {"message": "hello"}
    if request.method == "POST" and path.endswith(("/count_tokens", "/input_tokens")):
        return 200, {"input_tokens": len(request.body) // _BYTES_PER_TOKEN}
    if request.method == "POST" and path.endswith(":countTokens"):
        return 200, {"totalTokens": len(request.body) // _BYTES_PER_TOKEN}
    return 404, openai_chat.error(400, "The provider has nothing at this method and path.")
