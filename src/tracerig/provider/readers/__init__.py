"""What an upstream's reply means, according to its vendor's own SDK.

Each SDK is given the bytes that were relayed, through a transport that reaches no network.
"""

import importlib
import importlib.util
from collections.abc import Callable, Sequence

import msgspec

from tracerig.errors import MissingPrerequisite
from tracerig.model.llm import Api, Outcome, Reply
from tracerig.provider.readers import (
    anthropic_messages,
    gemini,
    ollama,
    openai_chat,
    openai_embeddings,
    openai_responses,
)
from tracerig.provider.readers.base import Reading, Readings, Replay

_READERS: dict[Api, tuple[str, Callable[[Replay], Readings]]] = {
    "openai-chat": ("openai", openai_chat.read),
    "openai-responses": ("openai", openai_responses.read),
    "anthropic-messages": ("anthropic", anthropic_messages.read),
    "gemini": ("google.genai", gemini.read),
    "openai-embeddings": ("openai", openai_embeddings.read),
    "ollama": ("ollama", ollama.read),
    "ollama-embeddings": ("ollama", ollama.read_embeddings),
}
# Not Bedrock's: a request that is signed for one host cannot be passed to another.
APIS = frozenset(_READERS)


class Unreadable(Exception):
    """The SDK could make no sense of a reply."""


def require_sdks() -> None:
    for module in sorted({module for module, _ in _READERS.values()}):
        if not (importlib.util.find_spec(module.partition(".")[0]) and importlib.util.find_spec(module)):
            raise MissingPrerequisite(
                f"real replies are read with the vendors' SDKs, and {module} is not installed.",
                "Install them with `pip install 'tracerig[live]'`.",
            )


def load_sdk(api: Api) -> None:
    """The import takes a second or two."""
    importlib.import_module(_READERS[api][0])


def read_pieces(api: Api, pieces: Sequence[bytes], *, streamed: bool) -> Reading:
    """The meaning of the body of a 200 response, which may be cut short. Raises Unreadable."""
    replay, last, final_piece = Replay(pieces, streamed), Reading(), None
    try:
        for reading in _READERS[api][1](replay):
            last = reading
            if final_piece is None and reading.outcome != "incomplete":
                final_piece = replay.piece
    except Exception as error:  # an SDK may raise anything at a body that it did not expect
        raise Unreadable(type(error).__name__) from error
    return msgspec.structs.replace(last, final_piece=final_piece)


def read_reply(api: Api, body: bytes, *, streamed: bool) -> tuple[Reply, Outcome]:
    reading = read_pieces(api, [body], streamed=streamed)
    return reading.reply, reading.outcome
