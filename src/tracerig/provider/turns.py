"""What the script makes the model say to a request."""

import hashlib
import itertools
import random
import re

import msgspec

from tracerig.model.script import Script, Tool
from tracerig.provider.apis.base import BadRequest, Prompt, Tokens, ToolUse, Turn

NO_MATCH = "Nothing in this conversation matches"

# Characters of one to four bytes, and none that Markdown, a shell or JSON would treat specially.
_SCRIPTS = (
    ("amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "heron", "inlet", "juniper"),
    ("café", "größe", "niño", "smörgås", "привет", "река", "λόγος", "θάλασσα"),
    ("안녕", "바다", "你好", "河流", "こんにちは", "さくら"),
    ("🦀", "🌊", "🦉", "🍀", "🚲"),
)
_WORDS = [word for words in _SCRIPTS for word in words]
_SHELL_TOOLS = ("bash", "exec_command", "shell_command", "run_shell_command", "shell")
_FIRST_SECOND = 1_750_000_000


def draw_turn(script: Script, request: bytes, prompt: Prompt, *, silent: bool = False) -> Turn:
    """The same seed and request always give the same turn. Raises BadRequest."""
    draw = random.Random(hashlib.sha256(b"%d\n" % script.seed + request).digest())
    cached = draw.randrange(100, 900)
    reasoning = draw.randrange(10, 90) if script.reasoning_deltas else 0
    tokens = Tokens(
        input=cached + draw.randrange(10, 9000),
        cached=cached,
        output=reasoning + draw.randrange(10, 900),
        reasoning=reasoning,
    )
    turn = Turn(
        id=draw.randbytes(12).hex(),
        created=_FIRST_SECOND + draw.randrange(10**7),
        prompt=prompt,
        tokens=tokens,
        send_done=script.send_done,
    )
    if silent:
        return msgspec.structs.replace(turn, tokens=msgspec.structs.replace(tokens, output=0, reasoning=0))
    if count := script.reasoning_deltas:
        turn = msgspec.structs.replace(turn, reasoning=_split(_sentence(draw, count), count))
    if tool := _next_tool(script, prompt):
        free_text = isinstance(tool.arguments, str)
        arguments = (
            tool.arguments
            if isinstance(tool.arguments, str)
            else msgspec.json.encode(tool.arguments).decode()
        )
        use = ToolUse(name=tool.name, deltas=_split(arguments, script.deltas), free_text=free_text)
        return msgspec.structs.replace(turn, tool=use)
    return msgspec.structs.replace(turn, text=_split(_text(script, prompt, draw), script.deltas))


def _next_tool(script: Script, prompt: Prompt) -> Tool | None:
    steps: list[Tool | str] = [*script.tools, *script.commands]
    done = len(prompt.tool_results)
    if not prompt.tools or done >= len(steps):
        return None
    return _shell_tool(step, prompt) if isinstance(step := steps[done], str) else step


def _shell_tool(command: str, prompt: Prompt) -> Tool:
    for wanted, (name, parameters) in itertools.product(_SHELL_TOOLS, prompt.tools.items()):
        if name.lower() == wanted:
            return Tool(name=name, arguments={"cmd" if "cmd" in parameters else "command": command})
    if "exec" in prompt.tools:  # Codex's code mode, in which the shell is a JavaScript function
        options = msgspec.json.encode({"cmd": command}).decode()
        return Tool(name="exec", arguments=f"text(await tools.exec_command({options}))")
    raise BadRequest(f"The script has a command to run, and no tool is named {' or '.join(_SHELL_TOOLS)}.")


def _text(script: Script, prompt: Prompt, draw: random.Random) -> str:
    if script.text is not None:
        return script.text
    if script.echo is not None:
        found = [match[0] for each in prompt.messages for match in re.finditer(script.echo, each.text)]
        return found[-1] if found else NO_MATCH
    return _sentence(draw, script.deltas, script.reply_bytes)


def _sentence(draw: random.Random, words: int, size: int = 0) -> str:
    """At least so many words and bytes. A drawn tag makes it unlike any other."""
    chosen = [draw.choice(_SCRIPTS[0]) + draw.randbytes(6).hex(), *map(draw.choice, _SCRIPTS[1:])]
    text = " ".join(chosen + draw.choices(_WORDS, k=max(words - len(chosen), 0)))
    while (missing := size - len(text.encode())) > 0:
        text = " ".join([text, *draw.choices(_WORDS, k=missing // 16 + 1)])
    return text


def _split(text: str, count: int) -> tuple[str, ...]:
    """`count` pieces, or fewer where there are fewer characters."""
    cuts = [len(text) * number // count for number in range(count + 1)]
    return tuple(text[start:end] for start, end in itertools.pairwise(cuts) if start < end)
