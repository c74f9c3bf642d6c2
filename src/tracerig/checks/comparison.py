"""One claim beside one truth, field by field."""

from typing import NamedTuple

import msgspec

from tracerig.checks.failure import Failure, differ


class Wrong(NamedTuple):
    # The action or the span that has the field.
    holder: str
    field: str
    expected: object = None
    seen: object = None
    # For a fault that is not one of two values, the end of its sentence.
    because: str = ""

    def failure(self, truth: object, call: int | None = None) -> Failure:
        where = f"`{self.field}` in {self.holder}, for {truth},"
        if self.because:
            return Failure(f"{where} {self.because}", call=call, field=self.field)
        return differ(where, _shown(self.expected), _shown(self.seen), call=call, field=self.field)


class Comparison:
    def __init__(self) -> None:
        self.wrong: list[Wrong] = []
        # The fields that agree and say something, and those that only the truth has.
        self.right: set[str] = set()
        self.unreported: list[str] = []

    def require(self, holder: str, field: str, expected: object, seen: object, same: bool = False) -> None:
        """`same` is for values that agree though they are spelled differently."""
        if not (same or expected == seen):
            self.wrong.append(Wrong(holder, field, expected, seen))
        elif expected and seen:
            self.right.add(field)

    def offer(self, holder: str, field: str, expected: object, seen: object, same: bool = False) -> None:
        """A field that the tracer need not report: None is then no fault."""
        if seen is not None:
            self.require(holder, field, expected, seen, same)
        elif expected:
            self.unreported.append(field)

    def fault(self, holder: str, field: str, because: str) -> None:
        self.wrong.append(Wrong(holder, field, because=because))

    def __or__(self, other: "Comparison") -> "Comparison":
        both = Comparison()
        both.wrong, both.right = self.wrong + other.wrong, self.right | other.right
        both.unreported = self.unreported + other.unreported
        return both


def _shown(value: object) -> object:
    return msgspec.json.encode(value) if isinstance(value, list | tuple | dict) else value
