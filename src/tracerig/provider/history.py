"""What the earlier messages of a request say: how far the script has come, and whether they are in order."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tracerig.model.conversation import Part, ToolResult, ToolUse, Turn
from tracerig.provider.apis import base, openai_responses
from tracerig.provider.apis.base import BadRequest, Prompt


def replies_in(conversation: Sequence[Turn]) -> int:
    return sum(is_reply for is_reply, _ in _sides(conversation))


class Stored:
    """The Responses replies so far, which a later request may continue or refer to."""

    def __init__(self) -> None:
        self._prompts: dict[str, Prompt] = {}
        self._items: dict[str, Turn] = {}

    def keep(self, reply: base.Turn) -> None:
        output = openai_responses.output(reply)
        items = {item["id"]: turn for item in output if (turn := openai_responses.item_turn(item))}
        self._items |= items
        conversation = (*reply.prompt.conversation, *items.values())
        self._prompts[openai_responses.response_id(reply)] = replace(reply.prompt, conversation=conversation)

    def whole(self, prompt: Prompt, *, strict: bool) -> Prompt:
        """The prompt with all that it only names. Raises BadRequest."""
        turns = list(prompt.conversation)
        for position, item_id in reversed(prompt.references):
            if item_id in self._items:
                turns.insert(position, self._items[item_id])
            elif strict:
                raise BadRequest(f"Item with id '{item_id}' not found.")
        if prompt.previous is None:
            return replace(prompt, conversation=tuple(turns))
        if not (earlier := self._prompts.get(prompt.previous)):
            raise BadRequest(f"Previous response with id '{prompt.previous}' not found.")
        return replace(
            prompt,
            messages=earlier.messages + prompt.messages,
            conversation=(*earlier.conversation, *turns),
            tools=earlier.tools | prompt.tools,
        )


def check_tool_results(conversation: Sequence[Turn]) -> None:
    """Each call needs one result before the next reply. Calls with no id go by count. Raises BadRequest."""
    waiting: Counter[str | None] = Counter()
    for is_reply, parts in _sides(conversation):
        if is_reply:
            waiting.update(part.id for part in parts if isinstance(part, ToolUse))
            continue
        answered = Counter(part.id for part in parts if isinstance(part, ToolResult))
        if unasked := answered - waiting:
            raise BadRequest(
                f"The tool result {_named(next(iter(unasked)))} answers no call of the reply before it."
            )
        if waiting := waiting - answered:
            break
    if waiting:
        raise BadRequest(f"The tool call {_named(next(iter(waiting)))} is not followed by its result.")


def _sides(conversation: Sequence[Turn]) -> Iterator[tuple[bool, list[Part]]]:
    """The parts of each reply and of what lies between. One reply may be several messages."""
    for is_reply, turns in itertools.groupby(conversation, lambda turn: turn.role == "assistant"):
        yield is_reply, [part for turn in turns for part in turn.parts]


def _named(call_id: str | None) -> str:
    return f"'{call_id}'" if call_id else "with no id"
