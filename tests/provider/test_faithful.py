"""With `faithful`, the vendors' SDKs meet what they would at the real services."""

import json
import random

import anthropic
import jsonschema
import openai
import pydantic
import pytest
from google import genai

from tests.provider.helpers import APIS, CHAT, SCHEMA, call_of, chat, client, only
from tests.provider.test_sdks import google, sdk
from tests.provider.test_websocket import open_socket
from tracerig.errors import InputError
from tracerig.model.script import Script
from tracerig.model.settings import convert
from tracerig.provider import readers
from tracerig.provider.apis.base import BadRequest
from tracerig.provider.instances import instance

HI = [{"role": "user", "content": "hi"}]
COUNT = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 3}}, "required": ["n"]}
TOOLS = {"bash": SCHEMA, "count": COUNT}
TWO_CALLS = {"text": "Two.", "commands": ["ls", "pwd"]}


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("api", APIS)
def test_each_sdk_reads_in_a_reply_of_words_and_calls_what_the_ledger_has(start, api, stream):
    provider = start(faithful=True, turns=[TWO_CALLS], reasoning_deltas=2)
    path, body = call_of(api, stream=stream, tools=True)
    with client(provider) as http:
        sent = http.post(path, json=body | {"stream_options": {"include_usage": True}}).content
    call, read = only(provider.ledger().calls), readers.read_pieces(api, [sent], streamed=stream)
    assert (read.reply, read.model, read.id) == (call.reply, call.response_model, call.response_id)
    reply, usage = read.reply, read.reply.usage
    assert (reply.text, [json.loads(x.arguments)["command"] for x in reply.tool_calls]) == (
        "Two.",
        ["ls", "pwd"],
    )
    assert call.model == "m" != read.model
    assert 0 < usage.cache_read_tokens < usage.input_tokens
    assert 0 < usage.reasoning_tokens < usage.output_tokens
    if api != "gemini":
        assert usage.cache_write_tokens > 0
        assert len({each.id for each in reply.tool_calls}) == 2


@pytest.mark.parametrize("asked", [True, False])
def test_a_chat_stream_has_usage_only_if_asked_and_ends_with_done(start, asked):
    provider = start(faithful=True, prompt_cache=False)
    with client(provider) as http:
        response = http.post(CHAT, json=chat() | {"stream_options": {"include_usage": asked}})
    *events, last = response.text.removesuffix("\n\n").split("\n\n")
    chunks = [json.loads(event.removeprefix("data: ")) for event in events]
    usage = only(provider.ledger().calls).reply.usage
    assert last == "data: [DONE]"
    assert response.headers["x-request-id"]
    assert [each["choices"] for each in chunks if each.get("usage")] == ([[]] if asked else [])
    assert all(("usage" in each) == asked for each in chunks)
    assert (usage.input_tokens is None, usage.cache_read_tokens) == (not asked, 0 if asked else None)


def called(provider, api, choice, parallel=True):
    """The names and arguments of the calls that an SDK gets. `choice` is a mode, or a tool's name."""
    named = choice not in ("auto", "none", "required")
    if api == "gemini":
        config = {"mode": "ANY" if named or choice == "required" else choice.upper()}
        config |= {"allowed_function_names": [choice]} if named else {}
        tools = [
            {"function_declarations": [{"name": n, "parameters_json_schema": s} for n, s in TOOLS.items()]}
        ]
        with google(provider) as gemini:
            answer = gemini.models.generate_content(
                model="m",
                contents="hi",
                config={"tools": tools, "tool_config": {"function_calling_config": config}},
            )
        return [(each.name, each.args) for each in answer.function_calls or ()]
    if api == "anthropic-messages":
        given = {"type": "tool", "name": choice} if named else {"type": choice.replace("required", "any")}
        answer = sdk(anthropic.Anthropic, provider).messages.create(
            model="m",
            max_tokens=9,
            messages=HI,
            tools=[{"name": name, "input_schema": schema} for name, schema in TOOLS.items()],
            tool_choice=given | ({} if parallel else {"disable_parallel_tool_use": True}),
        )
        return [(each.name, each.input) for each in answer.content if each.type == "tool_use"]

    def function(**fields):
        return {"type": "function"} | ({"function": fields} if api == "openai-chat" else fields)

    gpt, request = sdk(openai.OpenAI, provider, "/v1"), {"model": "m", "parallel_tool_calls": parallel}
    request["tools"] = [function(name=name, parameters=schema) for name, schema in TOOLS.items()]
    request["tool_choice"] = function(name=choice) if named else choice
    if api == "openai-chat":
        message = gpt.chat.completions.create(messages=HI, **request).choices[0].message
        calls = [each.function for each in message.tool_calls or ()]
    else:
        calls = [
            each for each in gpt.responses.create(input="hi", **request).output if each.type != "message"
        ]
    return [(each.name, json.loads(each.arguments)) for each in calls]


@pytest.mark.parametrize("api", APIS)
def test_tool_choice_is_heeded(start, api):
    provider, both = (
        start(faithful=True, turns=[TWO_CALLS]),
        [("bash", {"command": x}) for x in ("ls", "pwd")],
    )
    assert [called(provider, api, choice) for choice in ("auto", "required", "bash")] == [both] * 3
    assert called(provider, api, "none") == []
    name, arguments = only(called(provider, api, "count"))
    assert name == "count"
    jsonschema.validate(arguments, COUNT)
    if api != "gemini":
        assert called(provider, api, "auto", parallel=False) == both[:1]
    with pytest.raises(Exception, match=r"400.*absent"):
        called(provider, api, "absent")
    assert only(called(start(faithful=True), api, "required"))[0] == "bash"


def test_without_the_setting_tool_choice_and_a_stray_result_are_ignored(start):
    provider = start(commands=["ls"])
    assert called(provider, "openai-chat", "none") == [("bash", {"command": "ls"})]
    stray = [*HI, {"role": "tool", "tool_call_id": "c", "content": "x"}]
    assert sdk(openai.OpenAI, provider, "/v1").chat.completions.create(model="m", messages=stray).model == "m"


class Day(pydantic.BaseModel):
    celsius: float
    note: str | None


class Forecast(pydantic.BaseModel):
    city: str
    days: list[Day]


def test_each_sdk_parses_a_reply_to_its_schema(start):
    provider = start(faithful=True)
    gpt, claude, gemini = (
        sdk(openai.OpenAI, provider, "/v1"),
        sdk(anthropic.Anthropic, provider),
        google(provider),
    )
    config = {"response_mime_type": "application/json", "response_schema": Forecast}
    parsed = [
        gpt.chat.completions.parse(model="m", messages=HI, response_format=Forecast)
        .choices[0]
        .message.parsed,
        gpt.responses.parse(model="m", input="hi", text_format=Forecast).output_parsed,
        claude.messages.parse(model="m", max_tokens=9, messages=HI, output_format=Forecast).parsed_output,
        gemini.models.generate_content(model="m", contents="hi", config=config).parsed,
    ]
    assert parsed == [Forecast.model_validate_json(call.reply.text) for call in provider.ledger().calls]
    assert all(each.city and each.days for each in parsed)


TREE = {"properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}, "required": ["kids"]}
LINK = {"properties": {"next": {"anyOf": [{"$ref": "#/$defs/a~1b"}, {"type": "null"}]}}, "required": ["next"]}


@pytest.mark.parametrize(
    "schema",
    [
        TREE,
        {"$ref": "#/$defs/a~1b", "$defs": {"a/b": LINK}},
        {"type": "object", "required": ["a"], "additionalProperties": {"type": "boolean"}},
        {"type": ["null", "integer"], "exclusiveMinimum": 1, "exclusiveMaximum": 3},
        {"type": "integer", "minimum": 0.5, "maximum": 1.5},
        {"type": "integer", "maximum": -1000, "multipleOf": 7},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.001},
        {"type": "number", "minimum": 0.1, "maximum": 0.1},
        {"type": "string", "minLength": 50},
        {"type": "string", "maxLength": 2},
        {"type": "string", "format": "date"},
        {"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 3, "uniqueItems": True},
        {"type": "array", "prefixItems": [{"const": None}, {"type": "number"}], "items": False},
        {"allOf": [{"oneOf": [{"type": "boolean"}, {"type": "string"}]}]},
    ],
)
def test_a_drawn_value_fits_its_schema(schema):
    for seed in range(20):
        jsonschema.validate(
            instance(schema, random.Random(seed)), schema, format_checker=jsonschema.FormatChecker()
        )


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "pattern": "^a$"},
        {"type": "integer", "minimum": 2, "maximum": 1},
        {"type": "array", "minItems": 10**9},
        {"type": "array", "minItems": 2, "uniqueItems": True, "items": {"const": 1}},
        {"$ref": "#"},
        {"$ref": "other.json"},
        {"type": 7},
        {"properties": {"a": []}},
    ],
)
def test_a_schema_that_no_value_is_drawn_for_is_refused(schema):
    with pytest.raises(BadRequest, match="cannot draw a value"):
        instance(schema, random.Random(0))


def send_history(provider, api, call_id, result_id):
    """A conversation with a tool call and a result. Either is left out if its id is None."""
    call, result = {
        "openai-chat": (
            {
                "role": "assistant",
                "tool_calls": [{"id": call_id, "function": {"name": "f", "arguments": "{}"}}],
            },
            {"role": "tool", "tool_call_id": result_id, "content": "x"},
        ),
        "openai-responses": (
            {"type": "function_call", "call_id": call_id, "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": result_id, "output": "x"},
        ),
        "anthropic-messages": (
            {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": "f", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": result_id, "content": "x"}]},
        ),
        "gemini": (
            {"role": "model", "parts": [{"function_call": {"id": call_id, "name": "f"}}]},
            {
                "role": "user",
                "parts": [{"function_response": {"id": result_id, "name": "f", "response": {}}}],
            },
        ),
    }[api]
    history = [each for each, given in ((call, call_id), (result, result_id)) if given]
    if api == "gemini":
        with google(provider) as gemini:
            gemini.models.generate_content(model="m", contents=["hi", *history])
    elif api == "anthropic-messages":
        sdk(anthropic.Anthropic, provider).messages.create(model="m", max_tokens=9, messages=HI + history)
    elif api == "openai-chat":
        sdk(openai.OpenAI, provider, "/v1").chat.completions.create(model="m", messages=HI + history)
    else:
        sdk(openai.OpenAI, provider, "/v1").responses.create(model="m", input=HI + history)


@pytest.mark.parametrize("api", APIS)
def test_calls_and_results_must_pair_up(start, api):
    provider = start(faithful=True)
    send_history(provider, api, "a", "a")
    for ids, cause in (
        (("a", "b"), "answers no call"),
        ((None, "b"), "answers no call"),
        (("a", None), "its result"),
    ):
        with pytest.raises(
            (openai.BadRequestError, anthropic.BadRequestError, genai.errors.ClientError), match=cause
        ):
            send_history(provider, api, *ids)
    assert [each.status for each in provider.ledger().exchanges] == [200, 400, 400, 400]


def test_turns_go_on_through_stored_responses_and_items(start):
    provider = start(
        faithful=True, text="Usual.", turns=[TWO_CALLS, {"text": "Second."}, {}, {"text": "Fourth."}]
    )
    api, tools = sdk(openai.OpenAI, provider, "/v1").responses, [{"type": "function", "name": "bash"}]
    answers = [api.create(model="m", input="hi", tools=tools)]
    results = [
        {"type": "function_call_output", "call_id": x.call_id, "output": ""} for x in answers[0].output[1:]
    ]
    for given in (results, "more", "more", "more"):
        answers.append(api.create(model="m", input=given, previous_response_id=answers[-1].id))
    assert [each.output_text for each in answers] == ["Two.", "Second.", "Usual.", "Fourth.", "Usual."]
    references = [{"type": "item_reference", "id": item.id} for item in answers[0].output]
    assert api.create(model="m", input=HI + references + results).output_text == "Second."
    with pytest.raises(openai.BadRequestError, match="msg_gone"):
        api.create(model="m", input=[{"type": "item_reference", "id": "msg_gone"}])


def test_responses_items_have_what_clients_need_to_keep_them(start):
    provider = start(faithful=True, reasoning_deltas=1, turns=[TWO_CALLS])
    api, tools = sdk(openai.OpenAI, provider, "/v1").responses, [{"type": "function", "name": "bash"}]
    thought, said, *calls = api.create(model="m", input="hi", tools=tools).output
    assert (bool(thought.encrypted_content), said.phase) == (True, "commentary")
    made = [each.to_dict() for each in calls]
    results = [{"type": "function_call_output", "call_id": each.call_id, "output": ""} for each in calls]
    assert api.create(model="m", input=HI + made + results).output[-1].phase == "final_answer"


def test_turns_do_not_go_with_tools_beside_them():
    with pytest.raises(InputError, match="belong inside"):
        convert({"turns": [{}], "commands": ["ls"]}, Script, "the test")


def test_each_sdk_lists_and_gets_models(start):
    provider = start(faithful=True)
    gpt, claude, gemini = (
        sdk(openai.OpenAI, provider, "/v1"),
        sdk(anthropic.Anthropic, provider),
        google(provider),
    )
    for models in (gpt.models, claude.models):
        assert ([each.id for each in models.list()], models.retrieve("m").id) == (["tracerig-model"], "m")
    assert [each.name for each in gemini.models.list()] == ["models/tracerig-model"]
    assert gemini.models.get(model="m").supported_actions == ["generateContent", "countTokens"]
    assert gpt.responses.input_tokens.count(model="m", input="hi").input_tokens


def test_googles_sdk_raises_the_error_that_is_in_no_event(start):
    provider, read = (
        start(faithful=True, text="abcdefgh", faults=[{"kind": "error-event", "status": 503}]),
        [],
    )
    with google(provider) as gemini, pytest.raises(genai.errors.ServerError, match="UNAVAILABLE"):
        read.extend(chunk.text for chunk in gemini.models.generate_content_stream(model="m", contents="hi"))
    connection = only(provider.ledger().connections)
    assert "".join(read) == only(connection.exchanges[0].calls).reply.text == "ab"
    assert b'\r\n{\n  "error"' in connection.inbound.data


def test_lanes_of_a_websocket_run_together_and_echo_their_ids(start):
    provider, events = start(gather_calls=2), {"a": [], "b": []}
    with open_socket(provider) as socket:
        for lane, model in (("a", "1"), ("a", "2"), ("b", "3"), ("b", None)):
            socket.send(json.dumps({"type": "response.create", "model": model, "stream_id": lane}))
        while sum(map(len, events.values())) < 4:
            event = json.loads(socket.recv(60))
            ended = events[event["stream_id"]]
            if event["type"] in ("response.completed", "error"):
                ended.append(event.get("status") or event["response"]["model"])
    assert events == {"a": ["1", "2"], "b": ["3", 400]}
    assert max(call.concurrent for call in provider.ledger().calls) == 2
