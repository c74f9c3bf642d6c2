"""What an upstream's reply means, according to its vendor's own SDK.

Each SDK is given the bytes that were relayed, through a transport that reaches no network.
"""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from tracerig.errors import MissingPrerequisite
from tracerig.model.llm import Api, Outcome, Reply, ToolCall, Usage

_NOWHERE = "http://replay.invalid"
# A reader yields the reply so far, and how the call would stand if the stream ended there.
_Readings = Iterator[tuple[Reply, Outcome]]


class Unreadable(Exception):
    """The SDK could make no sense of a reply."""


def require_sdks() -> None:
    for module in sorted({module for module, _ in _READERS.values()}):
        if not (importlib.util.find_spec(module.partition(".")[0]) and importlib.util.find_spec(module)):
            raise MissingPrerequisite(
                f"forward mode reads replies with the vendors' SDKs, and {module} is not installed.",
                "Install them with `pip install 'tracerig[live]'`.",
            )


def load_sdk(api: Api) -> None:
    """The import takes a second or two."""
    importlib.import_module(_READERS[api][0])


def read_reply(api: Api, body: bytes, *, streamed: bool) -> tuple[Reply, Outcome]:
    """The meaning of the body of a 200 response, which may be cut short. Raises Unreadable."""
    last: tuple[Reply, Outcome] = Reply(), "incomplete"
    try:
        for reading in _READERS[api][1](body, streamed):
            last = reading
    except Exception as error:  # an SDK may raise anything at a body that it did not expect
        raise Unreadable(type(error).__name__) from error
    return last


def _replaying(body: bytes, streamed: bool) -> Any:
    import httpx2

    headers = {"content-type": "text/event-stream" if streamed else "application/json"}
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=body))
    return httpx2.Client(transport=transport, trust_env=False)


def _client(sdk: Callable[..., Any], body: bytes, streamed: bool) -> Any:
    return sdk(api_key="unused", base_url=_NOWHERE, max_retries=0, http_client=_replaying(body, streamed))


def _standing(reply: Reply) -> tuple[Reply, Outcome]:
    return reply, "success" if reply.finish_reason else "incomplete"


def _chat(body: bytes, streamed: bool) -> _Readings:
    import openai
    from openai.lib.streaming.chat import ChatCompletionStreamState

    answer = _client(openai.OpenAI, body, streamed).chat.completions.create(
        model="", messages=[], stream=streamed
    )
    if not streamed:
        yield _chat_reply(answer, answer.usage), "success" if answer.choices else "error"
        return
    state, reply, usage = ChatCompletionStreamState[Any](), Reply(), None
    try:
        for chunk in answer:
            _drop_repeats(chunk, reply)
            state.handle_chunk(chunk)
            usage = chunk.usage or usage
            yield _standing(reply := _chat_reply(state.current_completion_snapshot, usage))
    except openai.APIError:
        yield reply, "error"
    else:
        # The SDK stops at [DONE] without saying so, and some providers send no finish_reason before it.
        if body.rstrip().endswith(b"[DONE]"):
            yield reply, "success"


def _drop_repeats(chunk: Any, so_far: Reply) -> None:
    """Some providers repeat a tool call's id and name in each delta, and the SDK would join the repeats."""
    known = {call.id for call in so_far.tool_calls}
    for choice in chunk.choices or ():
        for call in choice.delta.tool_calls or ():
            if call.function and call.id in known:
                call.id = call.function.name = ""


def _chat_reply(completion: Any, usage: Any) -> Reply:
    if not completion.choices:
        return Reply()
    message = completion.choices[0].message
    return Reply(
        text=message.content or "",
        reasoning=getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None) or "",
        tool_calls=tuple(
            ToolCall(call.id, call.custom.name, call.custom.input or "")
            if call.type == "custom"
            else ToolCall(call.id, call.function.name, call.function.arguments or "")
            for call in message.tool_calls or ()
        ),
        usage=Usage(usage.prompt_tokens, usage.completion_tokens) if usage else Usage(),
        finish_reason=completion.choices[0].finish_reason,
    )


def _responses(body: bytes, streamed: bool) -> _Readings:
    import openai

    answer = _client(openai.OpenAI, body, streamed).responses.create(model="", input="", stream=streamed)
    if not streamed:
        yield _response_reading(answer, [])
        return
    # An item is its deltas until it is done.
    items: dict[int, Reply] = {}
    try:
        for event in answer:
            if event.type in ("response.output_item.added", "response.output_item.done"):
                items[event.output_index] = _item_reply(event.item)
            elif event.type.endswith(".delta") and (index := getattr(event, "output_index", None)) in items:
                items[index] = _with_delta(items[index], event.type, event.delta)
            elif event.type in ("response.completed", "response.incomplete", "response.failed"):
                yield _response_reading(event.response, [*items.values()])
                return
            elif event.type == "error":
                break
        else:
            yield _joined([*items.values()]), "incomplete"
            return
    except openai.APIError:
        pass
    yield _joined([*items.values()]), "error"


def _response_reading(response: Any, streamed_items: list[Reply]) -> tuple[Reply, Outcome]:
    usage = Usage(response.usage.input_tokens, response.usage.output_tokens) if response.usage else Usage()
    items = [*map(_item_reply, response.output or ())] or streamed_items
    reply = _joined([*items, Reply(usage=usage, finish_reason=response.status)])
    return reply, "error" if response.status == "failed" else "success"


def _item_reply(item: Any) -> Reply:
    match item.type:
        case "message":
            return Reply(text="".join(part.text for part in item.content if part.type == "output_text"))
        case "reasoning":
            return Reply(reasoning="".join(part.text for part in item.summary or item.content or ()))
        case "function_call":
            return Reply(tool_calls=(ToolCall(item.call_id, item.name, item.arguments),))
        case "custom_tool_call":
            return Reply(tool_calls=(ToolCall(item.call_id, item.name, item.input),))
    return Reply()


def _with_delta(item: Reply, kind: str, delta: str) -> Reply:
    if item.tool_calls:
        call = item.tool_calls[0]
        return Reply(tool_calls=(ToolCall(call.id, call.name, call.arguments + delta),))
    if kind.startswith("response.reasoning"):
        return Reply(reasoning=item.reasoning + delta)
    return Reply(text=item.text + delta) if kind == "response.output_text.delta" else item


def _anthropic(body: bytes, streamed: bool) -> _Readings:
    import anthropic

    messages = _client(anthropic.Anthropic, body, streamed).messages
    if not streamed:
        yield _anthropic_reply(messages.create(model="", messages=[], max_tokens=1), {}), "success"
        return
    reply = Reply()
    # The snapshot holds a tool's input parsed, which loses the part before a cut.
    arguments: dict[int, str] = {}
    try:
        with messages.stream(model="", messages=[], max_tokens=1) as stream:
            for event in stream:
                if event.type == "content_block_delta" and event.delta.type == "input_json_delta":
                    arguments[event.index] = arguments.get(event.index, "") + event.delta.partial_json
                yield _standing(reply := _anthropic_reply(stream.current_message_snapshot, arguments))
    except anthropic.APIStatusError:
        yield reply, "error"


def _anthropic_reply(message: Any, arguments: dict[int, str]) -> Reply:
    usage, blocks = message.usage, message.content
    cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
    return Reply(
        text="".join(block.text for block in blocks if block.type == "text"),
        reasoning="".join(block.thinking for block in blocks if block.type == "thinking"),
        tool_calls=tuple(
            ToolCall(block.id, block.name, arguments.get(index) or msgspec.json.encode(block.input).decode())
            for index, block in enumerate(blocks)
            if block.type == "tool_use"
        ),
        usage=Usage(usage.input_tokens + cached, usage.output_tokens),
        finish_reason=message.stop_reason,
    )


def _gemini(body: bytes, streamed: bool) -> _Readings:
    from google import genai

    if not streamed:  # one chunk, or an array of them
        chunks = msgspec.json.decode(body, type=dict[str, Any] | list[Any])
        listed = chunks if isinstance(chunks, list) else [chunks]
        body = b"".join(b"data: %b\n\n" % msgspec.json.encode(chunk) for chunk in listed)
    options = genai.types.HttpOptions(base_url=_NOWHERE, httpx_client=_replaying(body, True))
    client, reply = genai.Client(api_key="unused", vertexai=False, http_options=options), Reply()
    try:
        for chunk in client.models.generate_content_stream(model="unused", contents=""):
            yield _standing(reply := _joined([reply, _gemini_reply(chunk)]))
    except genai.errors.APIError:
        yield reply, "error"


def _gemini_reply(chunk: Any) -> Reply:
    first = next((each for each in chunk.candidates or () if not each.index), None)
    parts = (first and first.content and first.content.parts) or ()
    reason = (first and first.finish_reason) or (chunk.prompt_feedback and chunk.prompt_feedback.block_reason)
    usage = Usage()
    if counts := chunk.usage_metadata:
        output = [n for n in (counts.candidates_token_count, counts.thoughts_token_count) if n is not None]
        usage = Usage(counts.prompt_token_count, sum(output) if output else None)
    return Reply(
        text="".join(part.text or "" for part in parts if not part.thought),
        reasoning="".join(part.text or "" for part in parts if part.thought),
        tool_calls=tuple(
            ToolCall(call.id, call.name, msgspec.json.encode(call.args or {}).decode())
            for part in parts
            if (call := part.function_call)
        ),
        usage=usage,
        finish_reason=reason.value if reason else None,
    )


def _joined(pieces: list[Reply]) -> Reply:
    return Reply(
        text="".join(piece.text for piece in pieces),
        reasoning="".join(piece.reasoning for piece in pieces),
        tool_calls=tuple(call for piece in pieces for call in piece.tool_calls),
        usage=next((piece.usage for piece in reversed(pieces) if piece.usage != Usage()), Usage()),
        finish_reason=next((piece.finish_reason for piece in reversed(pieces) if piece.finish_reason), None),
    )


_READERS: dict[Api, tuple[str, Callable[[bytes, bool], _Readings]]] = {
    "openai-chat": ("openai", _chat),
    "openai-responses": ("openai", _responses),
    "anthropic-messages": ("anthropic", _anthropic),
    "gemini": ("google.genai", _gemini),
}
