"""How an action describes itself. A kind needs only `title` and `facts`; all else follows from those."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from msgspec import Struct

if TYPE_CHECKING:
    from tracerig.tracefile.reader import Trace
    from tracerig.tracefile.records import Action

# A value of None is not known, and is left out wherever these are drawn.
Attributes = dict[str, Any]


class Fact(NamedTuple):
    label: str
    value: str | int | float | None
    # It may hold what was said or typed. So it can be long, and it is exported only on request.
    content: bool = False


class Line(NamedTuple):
    """An action in the outline: `head  [note, note]`, and under that each text with its label."""

    head: str
    notes: Sequence[str] = ()
    texts: Sequence[tuple[str, str]] = ()


def seconds(action: "Action") -> str:
    """Empty until it has ended."""
    return "" if action.end_ns is None else f"{(action.end_ns - action.start_ns) / 1e9:.3f} s"


class Detail(Struct, frozen=True, kw_only=True, tag_field="kind"):
    """What is particular to one kind of action. The tag of a subclass is the kind's name."""

    # Its own description covers the actions under it.
    covers_children: ClassVar[bool] = False
    span_kind: ClassVar[Literal["internal", "client"]] = "internal"

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def title(self) -> str:
        """A few words that tell it from others of its kind, and hold no content."""
        raise NotImplementedError

    def facts(self) -> Iterable[Fact]:
        return ()

    def preview(self) -> str:
        """What follows the title in a list."""
        return next((str(fact.value) for fact in self.facts() if fact.content and fact.value), "")

    def line(self, action: "Action", trace: "Trace", *, full: bool) -> Line:
        known = [fact for fact in self.facts() if fact.value is not None]
        notes = [f"{fact.label.lower()} {fact.value}" for fact in known if not fact.content]
        texts = [(fact.label.lower(), str(fact.value)) for fact in known if fact.content]
        return Line(self.title(), notes if action.status == "success" else [action.status, *notes], texts)

    def span_name(self) -> str:
        return f"{self.kind} {self.title()}"

    def attributes(self, trace: "Trace", *, content: bool) -> Attributes:
        """Those of its span. A kind for which OpenTelemetry has conventions gives their names instead."""
        return {
            f"tracerig.{self.kind}.{fact.label.lower().replace(' ', '_')}": fact.value
            for fact in self.facts()
            if content or not fact.content
        }

    def verdict(self, action: "Action") -> str:
        """Its status as a person would give it."""
        return action.status

    def failure(self) -> tuple[str, str]:
        """The type and the text of its error, where it knows more than its status."""
        return "", ""

    def claim(self, trace: "Trace") -> Attributes:
        """Its fields in an action of the evidence."""
        stated = self.attributes(trace, content=True).items()
        return {"attributes": {name: value for name, value in stated if value is not None}}
