"""Whether a tool call's arguments name a process, a file, a host or an MCP tool. A score of 0 says no."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tracerig.model.llm import ToolCall
from tracerig.tracefile.kinds.tool import command_in, parsed

_WORD = re.compile(r"[^\W_]+")
# Of a long argument, such as a file's content, only so much is searched.
_LONGEST = 1 << 16
_SHORTEST_VALUE = 3


class Clue(NamedTuple):
    """What can be recognised of something that a process did."""

    sort: Literal["process", "file", "peer", "mcp"]
    # The ways to spell it: a command line, the forms of a path, a host, or an MCP tool's name.
    names: tuple[str, ...]
    # An MCP call's.
    arguments: object = None


class Request:
    """What a tool call asks for. Texts are compared as words, since each shell on the way quotes anew."""

    def __init__(self, call: ToolCall) -> None:
        self._name, self._arguments = _words(call.name), parsed(call.arguments)
        self.texts = list(_texts(self._arguments))
        self._values = [_words(text) for text in self.texts if len(text) >= _SHORTEST_VALUE]
        self._all = _words(" ".join(self.texts))
        self.command = _words(command_in(call.arguments))

    def score(self, clue: Clue) -> int:
        """The longer the match the higher, so that `ls -l` goes to its own call and not to that for `ls`."""
        names = list(filter(None, map(_words, clue.names)))
        if clue.sort == "process":
            sought = [self.command] if self.command else self._values
            return max((len(each) for each in sought for name in names if each in name), default=0)
        if clue.sort == "mcp" and any(name in self._name for name in names):
            return len(names[0]) + _LONGEST * (1 + ((clue.arguments or {}) == self._arguments))
        return max((len(name) for name in names if name in self._all), default=0)


def _words(text: str) -> str:
    words = " ".join(_WORD.findall(text[:_LONGEST]))
    return words and f" {words} "


def _texts(value: object) -> Iterator[str]:
    waiting = [value]
    while waiting:
        match waiting.pop():
            case str(text):
                yield text
            case dict(table):
                waiting += reversed(table.values())
            case list(items):
                waiting += reversed(items)
            case int(number):
                yield str(number)
