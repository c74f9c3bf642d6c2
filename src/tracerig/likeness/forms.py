"""A request as it is compared. Only JSON is looked at, so this serves every API alike."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import msgspec

from tracerig.likeness.volatile import MADE_UP, OF_THE_SESSION, Volatile

# What is under these is a tool's own, where `id` is data like any other.
_OF_A_TOOL = frozenset(("input", "args", "arguments", "response", "json", "parameters", "input_schema"))
_MOST_TIES, _WORDS_COMPARED = 16, 2000


class Form(NamedTuple):
    """A request's members, and each item of those that are lists, by numbers that stand for their content."""

    items: tuple[tuple[str, int], ...]
    lists: frozenset[str]


class Likeness:
    def __init__(
        self,
        *,
        folders: Iterable[str] = (),
        secrets: Iterable[str] = (),
        ignore: Sequence[str] = (),
        ignore_fields: Sequence[str] = (),
    ) -> None:
        self.blank = Volatile(folders, secrets, ignore).blank
        self._fields = frozenset(ignore_fields)
        # Each request repeats the last, so a message is worked on only once.
        self._by_source: dict[bytes, int] = {}
        self._by_content: dict[bytes, int] = {}
        self._contents: list[Any] = []

    def form(self, body: Mapping[str, Any]) -> Form:
        kept = sorted(body.keys() - OF_THE_SESSION - MADE_UP - self._fields)
        lists = frozenset(key for key in kept if isinstance(body[key], list))
        listed = ((key, item) for key in kept for item in (body[key] if key in lists else [body[key]]))
        return Form(tuple((key, self._number(item)) for key, item in listed), lists)

    def body(self, form: Form) -> dict[str, Any]:
        """As it is compared, with a word such as <date> for each thing that is not."""
        body: dict[str, Any] = {key: [] for key in sorted(form.lists)}
        for key, number in form.items:
            if key in form.lists:
                body[key].append(self._contents[number])
            else:
                body[key] = self._contents[number]
        return body

    def nearest(self, form: Form, others: Sequence[Form]) -> int:
        """Its position. Of several that are equally near, the first."""
        own = Counter(form.items)
        gaps = [(own - (theirs := Counter(other.items)), theirs - own) for other in others]
        sizes = [extra.total() + lacking.total() for extra, lacking in gaps]
        least = min(sizes)
        ties = [at for at, size in enumerate(sizes) if size == least][:_MOST_TIES]

        def alike(at: int) -> float:
            ours, theirs = (self._words(side) for side in gaps[at])
            return SequenceMatcher(None, ours, theirs).quick_ratio()

        return max(ties, key=alike) if ties[1:] else ties[0]

    def plain(self, value: Any, *, of_a_tool: bool = False) -> Any:
        match value:
            case str():
                return self.blank(value)
            # Clients write one text either way, as they move a cache mark along.
            case [{"type": "text", "text": str(text)}] if not of_a_tool:
                return self.blank(text)
            case list():
                return [self.plain(each, of_a_tool=of_a_tool) for each in value]
            case dict():
                left_out = self._fields if of_a_tool else self._fields | MADE_UP
                return {
                    key: self.plain(each, of_a_tool=of_a_tool or key in _OF_A_TOOL)
                    for key, each in value.items()
                    if key not in left_out
                }
        return value

    def _number(self, item: Any) -> int:
        source = msgspec.json.encode(item)
        if (number := self._by_source.get(source)) is None:
            content = self.plain(item)
            spelt = msgspec.json.encode(content, order="sorted")
            number = self._by_source[source] = self._by_content.setdefault(spelt, len(self._contents))
            if number == len(self._contents):
                self._contents.append(content)
        return number

    def _words(self, items: Counter[tuple[str, int]]) -> list[str]:
        return str([self._contents[number] for _, number in items]).split()[:_WORDS_COMPARED]
