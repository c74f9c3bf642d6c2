"""What the script makes the model say."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.provider.helpers import APIS, call_of
from tracerig.model.llm import Message
from tracerig.model.script import Script, Tool
from tracerig.provider.apis import DIALECTS, dialect_for
from tracerig.provider.apis.base import BadRequest, Prompt
from tracerig.provider.turns import NO_MATCH, draw_turn


def turn(script, *messages, tools=None, request=b"request"):
    prompt = Prompt(model="m", messages=messages, conversation=(), tools=tools or {}, stream=True)
    return draw_turn(script, request, prompt)


@settings(derandomize=True, deadline=None)
@given(st.integers(), st.integers(1, 300), st.integers(0, 5000))
def test_a_drawn_reply_has_its_size_and_nothing_that_an_agent_would_change(seed, deltas, size):
    drawn = turn(Script(seed=seed, deltas=deltas, reply_bytes=size)).text
    text = "".join(drawn)
    assert len(drawn) == deltas
    assert len(text.encode()) >= size
    assert {len(character.encode()) for character in text} == {1, 2, 3, 4}
    assert re.fullmatch(r"[a-z0-9]+( ([a-z]|[^\0-\x7f])+)+", text)


def test_a_reply_depends_on_the_seed_and_the_request_alone():
    assert turn(Script(seed=1)) == turn(Script(seed=1))
    turns = turn(Script(seed=1)), turn(Script(seed=2)), turn(Script(seed=1), request=b"other")
    assert all(len({getattr(each, field) for each in turns}) == 3 for field in ("id", "text", "tokens"))


def test_hidden_reasoning_is_counted_and_not_sent():
    hidden, plain = turn(Script(hidden_reasoning=True)), turn(Script())
    assert (hidden.reasoning, plain.tokens.reasoning) == ((), 0)
    assert 0 < hidden.tokens.reasoning < hidden.tokens.output


def test_echo_gives_the_last_match_in_the_request():
    script, history = Script(echo=r"M-(\d+)"), (Message("user", "M-1 M-22"), Message("user", "Which was it?"))
    assert "".join(turn(script, *history).text) == "M-22"
    assert "".join(turn(script, history[1]).text) == NO_MATCH


def test_tools_and_then_commands_are_called_in_order_while_tools_are_offered():
    script = Script(tools=(Tool(name="add", arguments={"a": 1}),), commands=("ls",))
    tools, result = {"write_stdin": {}, "exec_command": {"properties": {"cmd": {}}}}, Message("tool", "")
    called = [turn(script, *[result] * done, tools=tools).tools for done in range(3)]
    assert [[(each.name, each.arguments) for each in tools] for tools in called] == [
        [("add", '{"a":1}')],
        [("exec_command", '{"cmd":"ls"}')],
        [],
    ]
    assert turn(script).tools == ()
    (code,) = turn(script, result, tools={"exec": None}).tools
    assert (code.free_text, code.arguments) == (True, 'text(await tools.exec_command({"cmd":"ls"}))')
    with pytest.raises(BadRequest, match="no tool is named bash"):
        turn(script, result, tools={"read": {}})


@pytest.mark.parametrize("api", APIS)
def test_each_api_is_known_by_its_path_under_any_prefix(api):
    target, body = call_of(api, tools=True)
    dialect = dialect_for("/gateway" + target.partition("?")[0])
    prompt = dialect.read(body, target)
    assert (dialect.NAME, prompt.model, prompt.messages) == (api, "m", (Message("user", "hi"),))
    assert list(prompt.tools) == ["bash"]


WORDS = st.sampled_from(
    [
        "model",
        "messages",
        "input",
        "contents",
        "tools",
        "content",
        "parts",
        "text",
        "type",
        "role",
        "function",
        "name",
        "output",
        "tool_result",
        "namespace",
        "parameters",
        "properties",
        "functionDeclarations",
        "functionResponse",
        "previous_response_id",
    ]
)
JSON = st.recursive(
    st.none() | st.integers() | WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner)
)


@settings(derandomize=True, deadline=None)
@given(JSON)
def test_messages_and_tools_of_any_shape_can_be_read(value):
    body = {"model": "m"} | {key: [value] for key in ("messages", "input", "contents", "tools", "system")}
    routes = {"bedrock-converse": "/model/m/converse", "bedrock-invoke": "/model/m/invoke"}
    for dialect in (each for each in DIALECTS if "embeddings" not in each.NAME):
        route = routes.get(dialect.NAME, "/models/m:generateContent")
        prompt = dialect.read(body | {"anthropic_version": "1", "toolConfig": {"tools": [value]}}, route)
        assert all(isinstance(message.text, str) for message in prompt.messages)
