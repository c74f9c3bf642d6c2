"""The arguments of a Gemini tool call that come value by value, each with its JSON Path."""

import re
from io import StringIO
from typing import Any

import msgspec

from tracerig.recorder.decode import limits
from tracerig.recorder.decode.jsonvalue import Object, as_text

_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\['((?:[^'\\]|\\.)*)'\]|\["((?:[^"\\]|\\.)*)"\]""")
_encode = msgspec.json.Encoder(enc_hook=StringIO.getvalue).encode


class PartialArgs:
    def __init__(self, start: Object) -> None:
        self._root = start

    def add(self, piece: Object) -> int:
        """Returns the most values that it can have made. Raises Unreadable."""
        *way, last = steps = _steps(as_text(piece.get("jsonPath")))
        holder: Any = self._root
        for step, following in zip(way, steps[1:], strict=True):
            if _slot(holder, step) is None:
                holder[step] = [] if isinstance(following, int) else {}
            holder = holder[step]
        so_far = _slot(holder, last)
        if "stringValue" in piece:
            holder[last] = so_far if isinstance(so_far, StringIO) else StringIO(newline="")
            holder[last].write(as_text(piece["stringValue"]))
        else:
            holder[last] = piece.get("numberValue", piece.get("boolValue", so_far))
        return len(steps)

    def as_json(self) -> str:
        return _encode(self._root).decode()


def _steps(path: str) -> list[str | int]:
    steps: list[str | int] = []
    at = 1
    while len(steps) < limits.JSON_DEPTH and (found := _STEP.match(path, at)):
        quoted = re.sub(r"\\(['\"\\/])", r"\1", found[3] or found[4] or "")
        steps.append(int(found[2]) if found[2] else found[1] or quoted)
        at = found.end()
    if not (steps and path.startswith("$") and at == len(path)):
        raise limits.Unreadable("a streamed argument has a path that cannot be followed")
    return steps


def _slot(holder: Any, step: str | int) -> Any:
    """What is there so far. An array grows by one element at a time."""
    if isinstance(holder, dict) and isinstance(step, str):
        return holder.setdefault(step, None)
    if isinstance(holder, list) and isinstance(step, int) and step <= len(holder):
        holder += [None] * (step == len(holder))
        return holder[step]
    raise limits.Unreadable("a streamed argument does not fit those before it")
