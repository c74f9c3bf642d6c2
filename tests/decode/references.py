"""What each vendor's own SDK makes of a recorded response."""

import json
from typing import NamedTuple

import anthropic
import httpx
import httpx2
import openai
from google import genai
from google.genai import errors as genai_errors
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.decode.helpers import sse

REFUSALS = (openai.APIError, anthropic.APIError, genai_errors.APIError)


class Reading(NamedTuple):
    model: str
    id: str
    text: str
    reasoning: str
    # Each as its id, its name and its parsed arguments.
    tools: list
    usage: tuple
    finish_reason: str


def _replaying(library, recording):
    headers = {"content-type": recording.content_type}
    return library.Client(
        transport=library.MockTransport(
            lambda request: library.Response(recording.status, headers=headers, content=recording.body)
        )
    )


def client_for(sdk, recording):
    return sdk(api_key="dummy", max_retries=0, http_client=_replaying(httpx2, recording))


def _streams(recording):
    return recording.content_type.startswith("text/event-stream")


def arguments(text):
    return json.loads(text) if text else None


def chat(recording):
    create = client_for(openai.OpenAI, recording).chat.completions.create
    reply = create(model="m", messages=[], stream=_streams(recording))
    if _streams(recording):
        state, usage = ChatCompletionStreamState(), None
        for each in reply:
            state.handle_chunk(each)
            usage = each.usage or usage
        reply = state.current_completion_snapshot
    else:
        usage = reply.usage
    if not reply.choices:
        return None
    message = reply.choices[0].message
    return Reading(
        reply.model,
        reply.id,
        message.content or "",
        getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None) or "",
        [(t.id, t.function.name, arguments(t.function.arguments)) for t in message.tool_calls or ()],
        (usage.prompt_tokens, usage.completion_tokens),
        reply.choices[0].finish_reason,
    )


def responses(recording):
    reply = client_for(openai.OpenAI, recording).responses.create(model="m", stream=_streams(recording))
    if _streams(recording):
        (reply,) = [event.response for event in reply if event.type == "response.completed"]
    thoughts = [item for item in reply.output if item.type == "reasoning"]
    return Reading(
        reply.model,
        reply.id,
        reply.output_text,
        "".join(part.text for item in thoughts for part in (*item.summary, *(item.content or ()))),
        [(t.call_id, t.name, arguments(t.arguments)) for t in reply.output if t.type == "function_call"],
        (reply.usage.input_tokens, reply.usage.output_tokens),
        reply.status,
    )


def messages(recording):
    api = client_for(anthropic.Anthropic, recording).messages
    if _streams(recording):
        with api.stream(model="m", messages=[], max_tokens=1) as stream:
            reply = stream.get_final_message()
    else:
        reply = api.create(model="m", messages=[], max_tokens=1)
    usage = reply.usage
    cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
    return Reading(
        reply.model,
        reply.id,
        "".join(block.text for block in reply.content if block.type == "text"),
        "".join(block.thinking for block in reply.content if block.type == "thinking"),
        [(block.id, block.name, block.input) for block in reply.content if block.type == "tool_use"],
        (usage.input_tokens + cached, usage.output_tokens),
        reply.stop_reason,
    )


def gemini(recording):
    if recording.body.startswith(b"["):
        # The SDK only ever asks for SSE, so it gets the array's elements as events.
        recording = recording._replace(
            body=sse(*json.loads(recording.body)), content_type="text/event-stream"
        )
    options = {"httpx_client": _replaying(httpx, recording), "retry_options": {"attempts": 1}}
    client = genai.Client(api_key="dummy", vertexai=False, http_options=options)
    if _streams(recording):
        chunks = list(client.models.generate_content_stream(model="m", contents="hi"))
    else:
        chunks = [client.models.generate_content(model="m", contents="hi")]
    parts = [part for each in chunks for part in each.parts or ()]
    last, usage = chunks[-1], chunks[-1].usage_metadata
    return Reading(
        last.model_version,
        last.response_id,
        "".join(each.text or "" for each in chunks),
        "".join(part.text for part in parts if part.thought),
        [(call.id, call.name, call.args) for each in chunks for call in each.function_calls or ()],
        # From Google's own total, so that this does not repeat the decoder's sum.
        (usage.prompt_token_count, usage.total_token_count - usage.prompt_token_count),
        last.candidates[0].finish_reason.value,
    )


READERS = {
    "openai-chat": chat,
    "openai-responses": responses,
    "anthropic-messages": messages,
    "gemini": gemini,
}
