import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracerig.recorder.masking import Secrets, mask_arguments, secrets_of

KEY = "Zq7vK2mW9xR4tB8nL5cJ3hF6"

COMMANDS = [
    "curl -H 'Authorization: Bearer @' https://llm.test/v1",
    "curl '-HAuthorization: Basic @' https://llm.test/v1",
    "curl '--header=x-api-key: @' https://llm.test/v1",
    "curl -H x-goog-api-key:@ https://llm.test/v1",
    "curl -H 'Cookie: @' https://llm.test/v1",
    "curl -u @ https://llm.test/v1",
    "curl --oauth2-bearer @ https://llm.test/v1",
    "curl 'https://llm.test/v1?alt=sse&key=@&n=1'",
    "git clone https://@@git.test/repo",
    "agent --api-key @ --model m",
    "agent --api-key=@ --model m",
    "agent -token @ --model m",
    "agent -c model_providers.x.api_key=@ exec",
    "aws configure set aws_secret_access_key @ --profile work",
    "npm config set //packages.test/:_authToken @",
    "git config --global github.token @",
    "env AWS_BEARER_TOKEN_BEDROCK=@ OPENAI_API_KEY_2=@ agent",
    "env OPENAI_API_KEY=@ PGPASSWORD=@ KEY=@ agent",
    """agent --config '{"apiKey": "@", "model": "m"}'""",
]


def masked(*argv, environment=None):
    return list(mask_arguments([each.encode() for each in argv], secrets_of(environment or {})))


def fill(command, value):
    return command.replace("@@", "\0").replace("@", value).replace("\0", f"{value}@")


@pytest.mark.parametrize("command", COMMANDS)
def test_the_credential_and_nothing_else_is_masked(command):
    assert masked(*shlex.split(fill(command, KEY))) == shlex.split(fill(command, "***"))


@pytest.mark.parametrize(
    "script",
    [
        *COMMANDS,
        'curl -H "Authorization: Bearer @" https://llm.test | jq .',
        "export ANTHROPIC_AUTH_TOKEN='@'; agent",
        'API_KEY="@" agent --fast && echo done',
        "API_KEY=@ agent --fast",
        "agent --api-key \\\n  @ --fast",
        "printf 'GET / HTTP/1.1\nAuthorization: @\n\n'",
        "Client(api_key='@', headers={'X-Api-Key': '@'})",
    ],
)
def test_inside_a_script(script):
    assert masked("sh", "-c", fill(script, KEY)) == ["sh", "-c", fill(script, "***")]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("quote", [shlex.quote, lambda text: '"' + text.replace('"', '\\"') + '"'])
def test_inside_a_script_inside_a_script(command, quote):
    assert KEY not in masked("bash", "-lc", f"eval {quote(fill(command, KEY))} < /dev/null")[2]


def test_curls_options_count_only_in_its_own_command():
    script = "curl -u me:pw -b 'a=1; b=2' https://llm.test && git checkout -b fix; docker run -u 1000:1000 x"
    assert masked("sh", "-c", script)[2] == script.replace("me:pw", "***").replace("a=1; b=2", "***")


def test_a_value_with_spaces_is_masked_whole():
    assert masked("env", "DB_PASSWORD=two words", "x") == ["env", "DB_PASSWORD=***", "x"]
    assert masked("sh", "-c", "x --password 'two words' y")[2] == "x --password '***' y"


@pytest.mark.parametrize("prefix", ["sk-", "sk-ant-api03-", "ghp_", "AIzaSyA0123456"])
def test_a_key_is_known_by_its_shape(prefix):
    assert masked("agent", f"use {prefix}{KEY} here") == ["agent", "use *** here"]


def test_a_key_is_known_from_the_environment():
    environment = {b"VENDOR_TOKEN": KEY.encode(), b"MODEL": b"model-name", b"SHORT_KEY": b"agent"}
    assert masked("agent", f"-x{KEY}", "model-name", environment=environment) == [
        "agent",
        "-x***",
        "model-name",
    ]


@pytest.mark.parametrize(
    "command",
    [
        "agent --max-tokens 100 --token-file /run/token --keyboard us MAX_TOKENS=5",
        "python -u a:b task-0123456789abcdef0123 https://llm.test/a@b?monkey=1",
        "psql --no-password database",
        "git checkout -b fix && git push -u origin fix; curl -s https://llm.test",
        "agent --sort-key created_at --key name -p 'set token limit to 5'",
        "grep -rn api_key src",
        "agent -p 'Explain what a bearer token is, and where the key goes.'",
    ],
)
def test_harmless_arguments_stay(command):
    assert masked(*shlex.split(command)) == shlex.split(command)
    assert masked("sh", "-c", command)[2] == command


@given(st.lists(st.binary() | st.text("'\"\\ =:-\nkey?&@/").map(str.encode)))
def test_any_bytes_give_storable_text(argv):
    result = mask_arguments(argv, Secrets({}))
    assert len([each.encode() for each in result]) == len(argv)


def test_a_key_from_the_environment_is_masked_in_a_name_too():
    assert masked(f"{KEY}_TOKEN=1", environment={b"API_KEY": KEY.encode()}) == ["***_TOKEN=***"]
