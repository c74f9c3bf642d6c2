"""Amazon Bedrock's InvokeModel, for Anthropic's models: Messages in Amazon's envelope."""

import base64
import re
from collections.abc import Iterator
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from tracerig.model.llm import Api
from tracerig.provider.apis import anthropic_messages, bedrock_converse, framings
from tracerig.provider.apis.base import BadRequest, Event, Json, Prompt, Turn

NAME: Api = "bedrock-invoke"
FRAMING = framings.AMAZON
SNAPSHOT: str | None = anthropic_messages.SNAPSHOT
REQUEST_ID = bedrock_converse.REQUEST_ID

_ROUTE = re.compile(r"/model/(?P<model>.+)/invoke(?P<stream>-with-response-stream)?$")

response_id = anthropic_messages.response_id
whole = anthropic_messages.whole
error = bedrock_converse.error
error_event = bedrock_converse.error_event


def matches(path: str) -> bool:
    return _ROUTE.search(path) is not None


def read(body: Json, target: str) -> Prompt:
    route = _ROUTE.search(target.partition("?")[0])
    assert route is not None
    if "anthropic_version" not in body:
        raise BadRequest("'anthropic_version' is required: this provider invokes only Anthropic's models.")
    in_route = {"model": unquote(route["model"]), "stream": bool(route["stream"])}
    return anthropic_messages.read(body | in_route, target)


def events(turn: Turn) -> Iterator[Event]:
    for event in anthropic_messages.events(turn):
        if event.name != "ping":
            chunk = {"bytes": base64.b64encode(msgspec.json.encode(event.data)).decode()}
            yield replace(event, data=chunk, name="chunk")
