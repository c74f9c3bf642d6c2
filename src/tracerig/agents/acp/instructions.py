"""What the agent is told besides its task."""

BASE = """\
You are an agent that a script has started. Use your tools to do what it asks, in the current working
directory. Check your work before you say that it is done, and say plainly what you could not do.
Keep credentials to yourself: never print, log or send one, and never dump your environment."""

_TASK_SESSION = """\
## Task Session

This session has a single task and ends when your turn does. Nobody will answer a question, so choose
sensibly and state what you assumed. There is no earlier conversation: look up whatever the task does not
give you. Your last message is not published for you. If the task says where results go, put them there.
Anything that you leave running is killed at the end."""

FIRST_RUN = """\
Nothing is stored for you yet, so this may be your first run. If you have a tool for memory, such as
`buzz mem`, save a short `core` profile with what later sessions should know about your role."""


def standing_instructions(base: str | None, persona: str | None, team: str | None) -> str:
    return joined(
        section("base", None if base is None else joined(base.strip(), _TASK_SESSION)),
        section("agent-instructions", persona),
        section("team-instructions", team),
    )


def section(tag: str, text: str | None) -> str:
    return f"<{tag}>\n{text.strip()}\n</{tag}>" if text and text.strip() else ""


def joined(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)
