"""Each agent records a run with several tool calls, and replays it in a new folder and HOME."""

import subprocess
import sys

import pytest

from tests.replay.helpers import KEY, Place
from tracerig import toolchains
from tracerig.model.script import Script, Step, Tool
from tracerig.paths import shipped

PROMPT = "Write a note, then say how the tests went."
SHELL = Script(
    faithful=True,
    turns=(
        Step(commands=("echo hello > note.txt; pwd",)),
        Step(commands=("cat tests.txt",)),
        Step(commands=("date",)),
    ),
)
ECHOES = Script(tools=tuple(Tool(name="echo", arguments={"text": text}) for text in ("a", "tests", "b")))
CODEX = """
model = "gpt-5"
model_provider = "rig"
approval_policy = "never"
sandbox_mode = "danger-full-access"
analytics.enabled = false
features = { api_key_model_discovery = false, plugins = false }
[model_providers.rig]
name = "rig"
base_url = "${url}/v1"
env_key = "RIG_API_KEY"
wire_api = "responses"
"""
OPENCODE = """
{"permission": "allow", "provider": {"deepseek": {"options": {"baseURL": "${url}/v1"}, "models": {"m": {}}}}}
"""
# The LangGraph workload's tool is the `echo` on its PATH.
ECHO = '#!/bin/sh\nif [ "$2" = tests ]; then cat tests.txt; else pwd; fi\n'
# For each: its recipe, arguments and files; its script; its variables always, and only when it is recorded.
AGENTS = {
    "claude": (
        ("claude", ["--print", PROMPT, "--allowedTools", "Bash"], {}),
        SHELL,
        {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": "${url}", "NODE_EXTRA_CA_CERTS": "${ca}"},
    ),
    "codex": (
        ("codex", ["exec", "--skip-git-repo-check", PROMPT], {"home/.codex/config.toml": CODEX}),
        SHELL,
        {},
        {"RIG_API_KEY": KEY, "SSL_CERT_FILE": "${ca}"},
    ),
    "codex-websocket": (
        (
            "codex",
            ["exec", "--skip-git-repo-check", PROMPT],
            {"home/.codex/config.toml": CODEX + "supports_websockets = true"},
        ),
        SHELL,
        {},
        {"RIG_API_KEY": KEY, "SSL_CERT_FILE": "${ca}"},
    ),
    "opencode": (
        (
            "opencode",
            ["run", "--model", "deepseek/m", PROMPT],
            {"home/.config/opencode/opencode.json": OPENCODE},
        ),
        SHELL,
        {"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"},
        {"DEEPSEEK_API_KEY": KEY, "NODE_EXTRA_CA_CERTS": "${ca}"},
    ),
    "langgraph": (
        (
            "langgraph",
            [
                f"{shipped()}/workloads/python/langgraph_agent.py",
                "--url=${url}/v1",
                "--model=m",
                f"--prompt={PROMPT}",
            ],
            {},
        ),
        ECHOES,
        {},
        {"OPENAI_API_KEY": KEY, "REQUESTS_CA_BUNDLE": "${ca}"},
    ),
}


@pytest.mark.parametrize("name", AGENTS)
def test_a_run_replays_and_a_changed_result_is_named(name, tmp_path):
    (recipe, arguments, files), script, always, recorded = AGENTS[name]
    program = toolchains.build(toolchains.recipes()[recipe])
    argv, tools = [str(program.path), *arguments], tmp_path / "bin"
    tools.mkdir()
    if name == "langgraph":
        (tools / "echo").write_text(ECHO)
        (tools / "echo").chmod(0o755)

    def place(folder, tests):
        return Place(tmp_path / folder, files | {"work/tests.txt": tests}, [tools, *program.bin_dirs])

    first = place("first", "3 passed").record(script, argv, always | recorded)
    assert first.returncode == 0

    second = place("second/deeper", "3 passed")
    again = second.replay(first.trace, argv, "--strict", "-o", second.trace, env=always, known=first.known)
    assert again.returncode == 0, again.stderr
    assert again.stdout.splitlines()[-1] == first.stdout.splitlines()[-1]
    assert (second.work / "note.txt").exists() or name == "langgraph"
    command = [sys.executable, "-m", "tracerig", "diff", first.trace, second.trace]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "The runs did the same.\n"

    changed = place("third", "1 failed").replay(first.trace, argv, "--strict", env=always, known=first.known)
    # opencode first asks for a title.
    call = 4 if name == "opencode" else 3
    assert f'tracerig: call {call}: tool result "3 passed" is now "1 failed"\n' in changed.stderr
    assert changed.returncode == 125
