"""What the script makes the model say to a request."""

import hashlib
import itertools
import random
import re

import msgspec

from tracerig.model.script import Script, Step, Tool
from tracerig.provider import history
from tracerig.provider.apis import parts
from tracerig.provider.apis.base import ANY_OBJECT, BadRequest, Choice, Prompt, Tokens, ToolUse, Turn, member
from tracerig.provider.instances import instance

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
    reasoning = draw.randrange(10, 90) if script.reasoning_deltas or script.hidden_reasoning else 0
    tokens = Tokens(
        input=cached + draw.randrange(10, 9000),
        cached=cached if script.prompt_cache else 0,
        output=reasoning + draw.randrange(10, 900),
        reasoning=reasoning,
    )
    turn = Turn(
        id=draw.randbytes(12).hex(),
        created=_FIRST_SECOND + draw.randrange(10**7),
        prompt=prompt,
        tokens=tokens,
        send_done=script.send_done or script.faithful,
        faithful=script.faithful,
    )
    if silent:
        return msgspec.structs.replace(turn, tokens=msgspec.structs.replace(tokens, output=0, reasoning=0))
    if count := script.reasoning_deltas:
        turn = msgspec.structs.replace(turn, reasoning=_split(_sentence(draw, count), count))
    step = _step(script, prompt)
    tools = _tools(step, prompt, prompt.choice if script.faithful else Choice(), draw)
    text = step.text if step.text is not None else "" if tools else _text(script, prompt, draw)
    uses = tuple(
        ToolUse(
            id=draw.randbytes(12).hex() if index else turn.id,
            name=tool.name,
            deltas=_split(parts.json_text(tool.arguments), script.deltas),
            free_text=isinstance(tool.arguments, str),
        )
        for index, tool in enumerate(tools)
    )
    return msgspec.structs.replace(turn, text=_split(text, script.deltas), tools=uses)


def _step(script: Script, prompt: Prompt) -> Step:
    """`tools` and `commands` are steps of one call each, which go by the results that have come."""
    singles = [*(Step(tools=(x,)) for x in script.tools), *(Step(commands=(x,)) for x in script.commands)]
    steps = script.turns or singles
    done = history.replies_in(prompt.conversation) if script.turns else len(prompt.tool_results)
    return steps[done] if done < len(steps) else Step()


def _tools(step: Step, prompt: Prompt, choice: Choice, draw: random.Random) -> list[Tool]:
    for name in choice.names:
        if name not in prompt.tools:
            raise BadRequest(f"The tool choice names '{name}', which is not among the tools.")
    if choice.mode == "required" and not prompt.tools:
        raise BadRequest("The tool choice requires a call, and the request has no tools.")
    if choice.mode == "none" or not prompt.tools:
        return []
    due = [*step.tools, *(_shell_tool(command, prompt) for command in step.commands)]
    tools = [tool for tool in due if not choice.names or tool.name in choice.names]
    if choice.mode == "required" and not tools:
        name = next(iter(choice.names or prompt.tools))
        schema = prompt.tools[name]
        arguments = _sentence(draw, 1) if schema is None else instance(ANY_OBJECT | schema, draw)
        tools = [Tool(name=name, arguments=arguments)]
    return tools if choice.parallel else tools[:1]


def _shell_tool(command: str, prompt: Prompt) -> Tool:
    for wanted, (name, schema) in itertools.product(_SHELL_TOOLS, prompt.tools.items()):
        if name.lower() == wanted:
            parameters = member(schema or {}, "properties")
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
    if script.faithful and prompt.schema:
        return msgspec.json.encode(instance(prompt.schema, draw)).decode()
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
