"""OpenAI's embeddings. The same text always has the same vector, which means nothing."""

import base64
import math
import random
import struct
from collections.abc import Iterator

from tracerig.model import conversation as said
from tracerig.model.llm import Api, Usage
from tracerig.provider.apis import base, openai_chat, parts
from tracerig.provider.apis.base import BadRequest, Event, Json, Prompt, Turn

NAME: Api = "openai-embeddings"
FRAMING = openai_chat.FRAMING
SNAPSHOT: str | None = ""
REQUEST_ID = openai_chat.REQUEST_ID

_DIMENSIONS, _MOST_DIMENSIONS, _MOST_INPUTS = 64, 3072, 2048

error = openai_chat.error
error_event = openai_chat.error_event


def matches(path: str) -> bool:
    return path.endswith("/embeddings") and not path.endswith("/api/embeddings")


def response_id(turn: Turn) -> None:
    return None


def read(body: Json, target: str) -> Prompt:
    given, size = body.get("input"), body.get("dimensions") or _DIMENSIONS
    # An array of numbers is one text that the client has already cut into tokens.
    listed = given if isinstance(given, list) and not any(isinstance(x, int) for x in given) else [given]
    if not given or len(listed) > _MOST_INPUTS or not all(isinstance(each, str | list) for each in listed):
        raise BadRequest(f"'input' must be a text, or an array of 1 to {_MOST_INPUTS}.")
    if not isinstance(size, int) or not 0 < size <= _MOST_DIMENSIONS:
        raise BadRequest(f"'dimensions' must be from 1 to {_MOST_DIMENSIONS}.")
    turns = [said.Turn("user", (said.Text(each),)) for each in listed if isinstance(each, str)]
    return Prompt(
        model=base.model_of(body),
        messages=parts.messages(turns),
        conversation=tuple(turns),
        tools={},
        stream=False,
        embed=base.Embed(tuple(map(str, listed)), size, body.get("encoding_format") == "base64"),
    )


def events(turn: Turn) -> Iterator[Event]:
    yield Event({}, usage=Usage(turn.tokens.input))


def whole(turn: Turn, target: str) -> Json:
    data = [{"object": "embedding", "index": n, "embedding": each} for n, each in enumerate(vectors(turn))]
    usage = {"prompt_tokens": turn.tokens.input, "total_tokens": turn.tokens.input}
    return {"object": "list", "data": data, "model": turn.prompt.model, "usage": usage}


def vectors(turn: Turn) -> Iterator[list[float] | str]:
    asked = turn.prompt.embed
    assert asked is not None
    for text in asked.inputs:
        draw = random.Random(text)
        vector = [draw.gauss() for _ in range(asked.dimensions)]
        length = math.hypot(*vector)
        vector = [round(each / length, 8) for each in vector]
        yield base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode() if asked.packed else vector
