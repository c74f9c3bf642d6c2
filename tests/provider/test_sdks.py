"""The vendors' SDKs accept the replies, and read in them what the ledger says they mean."""

import json

import anthropic
import httpx2
import openai
import pytest
from google import genai
from google.genai import types

from tests.provider.helpers import KEY, SCHEMA, trust
from tracerig.model.llm import Message, Reply, ToolCall, Usage

ARGUMENTS = {"command": "echo 안녕 🦀"}
TOOL_TURN = {"tools": [{"name": "bash", "arguments": ARGUMENTS}], "reasoning_deltas": 3}
streaming = pytest.mark.parametrize("stream", [True, False])


def sdk(kind, provider, path=""):
    return kind(
        api_key=KEY,
        base_url=provider.tls_base_url + path,
        max_retries=0,
        http_client=httpx2.Client(verify=trust(provider)),
        _strict_response_validation=True,
    )


def google(provider):
    options = types.HttpOptions(base_url=provider.base_url, retry_options=types.HttpRetryOptions(attempts=1))
    return genai.Client(api_key=KEY, vertexai=False, http_options=options)


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def assert_a_tool_turn(provider, read, stream, result="done"):
    first, second = calls = provider.ledger().calls
    assert [call.reply for call in calls] == read
    assert [json.loads(tool.arguments) for tool in first.reply.tool_calls] == [ARGUMENTS]
    assert (first.tool_results, second.tool_results) == ((), (result,))
    assert second.reply.text
    assert first.messages == (Message("system", "Be brief."), Message("user", "hi"))
    for call in calls:
        assert (call.model, call.outcome, call.streamed) == ("m", "success", stream)
        assert call.reply.reasoning
        assert call.reply.usage.output_tokens > 1


@pytest.mark.parametrize(("stream", "send_done"), [(True, False), (True, True), (False, False)])
def test_chat_completions(start, stream, send_done):
    provider = start(send_done=send_done, **TOOL_TURN)
    api, read = sdk(openai.OpenAI, provider, "/gateway/v1").chat.completions, []
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "hi"}]
    tools = [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}]
    for _ in range(2):
        if stream:
            options = {"include_usage": True}
            with api.stream(model="m", messages=messages, tools=tools, stream_options=options) as events:
                answer = events.get_final_completion()
        else:
            answer = api.create(model="m", messages=messages, tools=tools)
        message = answer.choices[0].message
        calls = [
            ToolCall(each.id, each.function.name, each.function.arguments)
            for each in message.tool_calls or ()
        ]
        read.append(
            Reply(
                text=message.content or "",
                reasoning=message.reasoning_content,
                tool_calls=tuple(calls),
                usage=Usage(
                    answer.usage.prompt_tokens,
                    answer.usage.completion_tokens,
                    cache_read_tokens=answer.usage.prompt_tokens_details.cached_tokens,
                    reasoning_tokens=answer.usage.completion_tokens_details.reasoning_tokens,
                ),
                finish_reason=answer.choices[0].finish_reason,
            )
        )
        messages += [{"role": "tool", "tool_call_id": call.id, "content": "done"} for call in calls]
    assert_a_tool_turn(provider, read, stream)


def response_reply(answer):
    return Reply(
        text=answer.output_text,
        reasoning=answer.output[0].summary[0].text,
        tool_calls=tuple(
            ToolCall(item.call_id, item.name, item.arguments if item.type == "function_call" else item.input)
            for item in answer.output
            if item.type.endswith("_call")
        ),
        usage=Usage(
            answer.usage.input_tokens,
            answer.usage.output_tokens,
            answer.usage.input_tokens_details.cached_tokens,
            answer.usage.input_tokens_details.cache_write_tokens,
            answer.usage.output_tokens_details.reasoning_tokens,
        ),
        finish_reason=answer.status,
    )


@streaming
def test_responses_with_a_previous_response(start, stream):
    provider = start(**TOOL_TURN)
    api = sdk(openai.OpenAI, provider, "/v1").responses

    def ask(**request):
        if not stream:
            return api.create(model="m", **request)
        with api.stream(model="m", **request) as events:
            text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
            assert text == events.get_final_response().output_text
            return events.get_final_response()

    first = ask(instructions="Be brief.", input="hi", tools=[{"type": "function", "name": "bash"}])
    result = {"type": "function_call_output", "call_id": first.output[1].call_id, "output": "done"}
    second = ask(previous_response_id=first.id, input=[result])
    assert_a_tool_turn(provider, [response_reply(first), response_reply(second)], stream)


def test_a_responses_custom_tool_and_an_unknown_previous_response(start):
    provider = start(tools=[{"name": "exec", "arguments": "text(1)"}], reasoning_deltas=1)
    api = sdk(openai.OpenAI, provider, "/v1").responses
    with api.stream(model="m", input="hi", tools=[{"type": "custom", "name": "exec"}]) as events:
        answer = events.get_final_response()
    with pytest.raises(openai.BadRequestError, match="resp_gone"):
        api.create(model="m", input="hi", previous_response_id="resp_gone")
    first, second = provider.ledger().calls
    assert (answer.output[1].type, answer.output[1].input) == ("custom_tool_call", "text(1)")
    assert (first.reply, second.outcome) == (response_reply(answer), "error")


@streaming
def test_anthropic_messages(start, stream):
    provider = start(**TOOL_TURN)
    api, read, messages = sdk(anthropic.Anthropic, provider).messages, [], [{"role": "user", "content": "hi"}]
    request = {
        "model": "m",
        "max_tokens": 9,
        "system": "Be brief.",
        "tools": [{"name": "bash", "input_schema": SCHEMA}],
    }
    for _ in range(2):
        if stream:
            with api.stream(messages=messages, **request) as events:
                answer = events.get_final_message()
        else:
            answer = api.create(messages=messages, **request)
        (thinking, block), usage = answer.content, answer.usage
        uses = [block] if block.type == "tool_use" else []
        assert usage.cache_read_input_tokens > 0 < usage.cache_creation_input_tokens
        cached = usage.cache_read_input_tokens, usage.cache_creation_input_tokens
        read.append(
            Reply(
                text="" if uses else block.text,
                reasoning=thinking.thinking,
                tool_calls=tuple(ToolCall(use.id, use.name, compact(use.input)) for use in uses),
                usage=Usage(usage.input_tokens + sum(cached), usage.output_tokens, *cached),
                finish_reason=answer.stop_reason,
            )
        )
        results = [{"type": "tool_result", "tool_use_id": use.id, "content": "done"} for use in uses]
        messages.append({"role": "user", "content": results})
    assert_a_tool_turn(provider, read, stream)


@streaming
def test_gemini(start, stream):
    provider = start(**TOOL_TURN)
    sdk, read, contents = google(provider), [], ["hi"]
    tool = types.Tool(function_declarations=[{"name": "bash", "parameters_json_schema": SCHEMA}])
    request = {"model": "m", "config": {"system_instruction": "Be brief.", "tools": [tool]}}
    for _ in range(2):
        if stream:
            chunks = list(sdk.models.generate_content_stream(contents=contents, **request))
        else:
            chunks = [sdk.models.generate_content(contents=contents, **request)]
        parts, usage = [part for chunk in chunks for part in chunk.parts], chunks[-1].usage_metadata
        calls = [part.function_call for part in parts if part.function_call]
        read.append(
            Reply(
                text="".join(part.text or "" for part in parts if not part.thought),
                reasoning="".join(part.text for part in parts if part.thought),
                tool_calls=tuple(ToolCall(call.id, call.name, compact(call.args)) for call in calls),
                usage=Usage(
                    usage.prompt_token_count,
                    usage.candidates_token_count + usage.thoughts_token_count,
                    cache_read_tokens=usage.cached_content_token_count,
                    reasoning_tokens=usage.thoughts_token_count,
                ),
                finish_reason=chunks[-1].candidates[0].finish_reason.value,
            )
        )
        contents.append(types.Part.from_function_response(name="bash", response={"output": "done"}))
    assert_a_tool_turn(provider, read, stream, result='{"output":"done"}')


def text_streams(provider):
    """For each API, a function that yields the text deltas of one call."""
    gpt, claude, gemini = (
        sdk(openai.OpenAI, provider, "/v1"),
        sdk(anthropic.Anthropic, provider),
        google(provider),
    )
    request = {"model": "m", "messages": [{"role": "user", "content": "hi"}], "stream": True}

    def chat():
        return (chunk.choices[0].delta.content for chunk in gpt.chat.completions.create(**request))

    def responses():
        for event in gpt.responses.create(model="m", input="hi", stream=True):
            if event.type == "response.failed":
                raise openai.OpenAIError(event.response.error.message)
            yield getattr(event, "delta", "")

    def messages():
        events = claude.messages.create(max_tokens=9, **request)
        return (event.delta.text for event in events if event.type == "content_block_delta")

    def generate():
        return (chunk.text for chunk in gemini.models.generate_content_stream(model="m", contents="hi"))

    return chat, responses, messages, generate


def test_each_sdk_raises_its_own_error_for_a_refusal(start):
    provider = start(faults=[{"kind": "status", "status": 429, "headers": {"retry-after": "7"}}])
    chat, responses, messages, generate = text_streams(provider)
    for call in (chat, responses):
        with pytest.raises(openai.RateLimitError) as raised:
            list(call())
        assert (raised.value.code, raised.value.response.headers["retry-after"]) == (
            "rate_limit_exceeded",
            "7",
        )
    with pytest.raises(anthropic.RateLimitError) as raised:
        list(messages())
    assert raised.value.body["error"] == {"type": "rate_limit_error", "message": "Too Many Requests"}
    with pytest.raises(genai.errors.ClientError) as raised:
        list(generate())
    assert (raised.value.code, raised.value.status) == (429, "RESOURCE_EXHAUSTED")
    ledger = provider.ledger()
    assert [(call.outcome, call.reply) for call in ledger.calls] == [("error", Reply())] * 4
    assert [exchange.status for exchange in ledger.exchanges] == [429] * 4


@pytest.mark.parametrize(
    ("kind", "outcome", "complaint"),
    [("error-event", "error", "out of order"), ("cut", "incomplete", "Connection error|incomplete chunked")],
)
def test_each_sdk_reads_the_ledgers_partial_text_before_a_fault(start, kind, outcome, complaint):
    provider = start(text="abcdefgh", faults=[{"kind": kind, "after_deltas": 3, "message": "out of order"}])
    for call in text_streams(provider):
        read = []
        with pytest.raises(Exception, match=complaint):
            read.extend(call())
        assert "".join(read) == "abc"
    assert [(call.outcome, call.reply.text) for call in provider.ledger().calls] == [(outcome, "abc")] * 4


def test_side_requests_are_exchanges_without_calls(start):
    provider = start()
    gpt, claude, gemini = (
        sdk(openai.OpenAI, provider, "/v1"),
        sdk(anthropic.Anthropic, provider),
        google(provider),
    )
    assert [model.id for model in gpt.models.list()] == ["tracerig-model"]
    assert claude.messages.count_tokens(model="m", messages=[{"role": "user", "content": "hi"}]).input_tokens
    assert gemini.models.count_tokens(model="m", contents="hi").total_tokens
    assert httpx2.head(f"{provider.base_url}/api/hello").status_code == 200
    with pytest.raises(openai.NotFoundError):
        gpt.moderations.create(model="m", input="hi")
    ledger = provider.ledger()
    assert (sorted(exchange.status for exchange in ledger.exchanges), ledger.calls) == ([200] * 4 + [404], [])
